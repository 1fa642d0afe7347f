#!/usr/bin/env bash
# Runs three kv nodes and an etcd until interrupted.
#
#   run.sh [FOLDER]   keeps the data in FOLDER; by default it is removed at the end
#
# KV_HTTP lists the nodes' addresses, and KV_ETCD is that of the etcd.
set -euo pipefail
read -ra http <<<"${KV_HTTP:-127.0.0.1:8081 127.0.0.1:8082 127.0.0.1:8083}"
etcd=${KV_ETCD:-127.0.0.1:23790}
store=etcd://$etcd/kv
tmp=$(mktemp -d)
data=${1:-$tmp/data}
pids=()

# The last to start is the first to stop, so nodes can hand over while the store is up.
stop() {
	for pid in ${pids[@]+"${pids[@]}"}; do
		kill "$pid" 2>/dev/null && wait "$pid" || true
	done
	rm -rf "$tmp"
}
trap stop EXIT
trap exit INT TERM
set -m # Ctrl-C reaches only this script

go build -C "$(dirname "$0")" -o "$tmp/" ./cmd/kv ../../cmd/regent
"$tmp/regent" store serve --dir "$data/etcd" --listen "$etcd" >"$tmp/serving" &
pids=($!)
until [ -s "$tmp/serving" ]; do kill -0 $! && sleep 0.1 || exit 1; done
for id in 1 2 3; do
	"$tmp/kv" -store "$store" -id $id -dir "$data/$id" -http "${http[id - 1]}" &
	pids=($! "${pids[@]}")
done

# The topic can be made once all three have registered.
regent() { "$tmp/regent" --store "$store" "$@"; }
until regent topics describe kv >/dev/null 2>&1 ||
	regent topics create kv --partitions 4 --replication-factor 3 --config min.insync.replicas=2 2>"$tmp/why"; do
	for pid in "${pids[@]}"; do kill -0 "$pid" || { cat "$tmp/why" >&2 && exit 1; }; done
	sleep 0.2
done

cat <<END
Ready. Nodes 1, 2 and 3 are the processes ${pids[2]}, ${pids[1]} and ${pids[0]}. Try:
  curl -L -X PUT -d blue http://${http[0]}/keys/sky
  curl -L http://${http[1]}/keys/sky
  $tmp/regent --store $store topics describe kv
END
wait
