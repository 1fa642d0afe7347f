#!/bin/sh
# "require.sh PROGRAM PACKAGE" makes sure that PROGRAM is on the PATH. Root gets Debian's
# PACKAGE; anyone else is told to install it.
set -eu

command -v "$1" >/dev/null 2>&1 && exit
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null 2>&1; then
	echo "require: installing the package $2" >&2
	if apt-get update -qq >&2 &&
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$2" >/dev/null; then
		exit
	fi
fi
echo "require: $1 is missing: install the package $2" >&2
exit 1
