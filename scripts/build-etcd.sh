#!/bin/sh
# Builds a release of the etcd server from its Go modules, for tests of releases that nobody packages.
#
# Usage: build-etcd.sh VERSION FILE, such as "build-etcd.sh v3.5.4 /tmp/etcd".
set -eu

version=$1
target=$(cd "$(dirname "$2")" && pwd)/$(basename "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# "go install" refuses etcd's module, which has replace directives, so it is built as a dependency.
go mod init etcd-release
go get "go.etcd.io/etcd/server/v3@$version"
go build -mod=mod -o "$target" go.etcd.io/etcd/server/v3
