#!/bin/sh
# Fails if an exported name, a command or a flag in the baseline under api/ is gone or has
# changed. Additions pass. With --write, it makes the present code the baseline.
set -eu
cd "$(dirname "$0")/.."

case "$*" in
"") write=false ;;
--write) write=true ;;
*)
	echo "usage: $0 [--write]" >&2
	exit 2
	;;
esac
go run -C api/check . -write=$write
go test -C api/check .
go test -race ./cli -run '^TestReleasedCommandsAreKept$' -write-commands=$write
