#!/bin/sh
# Makes sure that the tests can start a PostgreSQL server.
#
# An installed one is left alone: the programs in $REGENT_POSTGRES_BIN, Debian's package, or an
# initdb on the PATH. Otherwise root gets Debian's package, without the server that it would start.
set -eu

fail() {
	echo "install-postgres: $*" >&2
	exit 1
}

# The tests use ps to find a server's processes.
"$(dirname "$0")/require.sh" ps procps

if [ -n "${REGENT_POSTGRES_BIN:-}" ]; then
	[ -x "$REGENT_POSTGRES_BIN/initdb" ] || fail "REGENT_POSTGRES_BIN: no initdb in $REGENT_POSTGRES_BIN"
	exit
fi
if ls /usr/lib/postgresql/[1-9][0-9]/bin/initdb >/dev/null 2>&1 || command -v initdb >/dev/null 2>&1; then
	exit
fi
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null 2>&1; then
	fail "PostgreSQL is missing: install the package postgresql, version 15 or later"
fi

echo "install-postgres: installing the package postgresql" >&2
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq >&2
apt-get install -qq --no-install-recommends postgresql-common >/dev/null
no_cluster=/etc/postgresql-common/createcluster.d/regent-install.conf
trap 'rm -f "$no_cluster"' EXIT
mkdir -p "$(dirname "$no_cluster")"
echo "create_main_cluster = false" >"$no_cluster"
apt-get install -qq --no-install-recommends postgresql >/dev/null
