#!/bin/sh
# Makes sure that the tests can start a ZooKeeper server.
#
# An installed one is left alone: the jars in $REGENT_ZOOKEEPER_JARS, Debian's package, or an
# earlier download. Otherwise root gets Debian's package, and anyone else gets pinned jars from
# Maven Central ($MAVEN_REPOSITORY names a mirror) in the user's cache folder.
#
# "install-zookeeper.sh DIR" only downloads the pinned jars, into the new folder DIR.
set -eu

# SHA-256 and Maven path of ZooKeeper and of what its server needs, TLS included.
pins='
7bb3bb38bbddbc71424c59a7a0b170a1b2147313a84c972225ab0568dab513bf org/apache/zookeeper/zookeeper/3.9.4
bd9750935add09b6cb920f7bcf0fa7b9a8165c45cdafd8ee1fc6808c46ec9094 org/apache/zookeeper/zookeeper-jute/3.9.4
e7c2a48e8515ba1f49fa637d57b4e2f590b3f5bd97407ac699c3aa5efb1204a9 org/slf4j/slf4j-api/2.0.13
3153fe1d689cffb94f1530b58470c306685ba68844de8857116e3b6ebb81d9f7 org/slf4j/slf4j-simple/2.0.13
cec34936faa625039f4e46123eccaa10a9eb9d9a40c6075830cd81330e259cf9 io/dropwizard/metrics/metrics-core/4.1.12.1
0f3f1857ed33116583f480b4df5c0218836c47bfbc9c6221c0d73f356decf37b org/xerial/snappy/snappy-java/1.1.10.5
4aa4ca48f3dfd30b78220b7881d8cb93eac4093ec94361b6befa9487998a550b commons-io/commons-io/2.17.0
9b49be98e36bb79a2025ffb5159aec87da2720cfa545f56de39c3bc108587b1b io/netty/netty-handler/4.1.119.Final
991a69b1594dcad9926e268e7e94530cfdaa89feef42af26922a302d3e2e9212 io/netty/netty-common/4.1.119.Final
32226218d854c2e51d4935a7ebe4663b72ecb9af4da881b86bf518e61aed48d3 io/netty/netty-buffer/4.1.119.Final
c0921ea0e79c3b936daabe08a26e926642a4ad24951d6115fb43362c21dfeb10 io/netty/netty-transport/4.1.119.Final
c497934a057444b126a86e06f2b509188e48ca6c5a5e14c182a02f1e8c8d5fdb io/netty/netty-codec/4.1.119.Final
3b6c9f9f6f360747213d154971dec1fc8852820dc1a98d055ff09d09676f8836 io/netty/netty-resolver/4.1.119.Final
8ae5618f69326e6d17b77b0140f9d277118dbd23906ca07638bc01365728c650 io/netty/netty-transport-native-unix-common/4.1.119.Final
38edbceb4d0f3c1c87bc8db9f812d317342c9c8e95a4a052fb796a2f78ad098e io/netty/netty-transport-classes-epoll/4.1.119.Final
'

fail() {
	echo "install-zookeeper: $*" >&2
	exit 1
}

has() { command -v "$1" >/dev/null 2>&1; }

holds_zookeeper() { ls "$1"/zookeeper*.jar >/dev/null 2>&1; }

need_java() { has java || fail "ZooKeeper needs Java: install default-jre-headless"; }

sha256() {
	if has sha256sum; then sha256sum; else shasum -a 256; fi | cut -d' ' -f1
}

# download fills a scratch folder first, so that an interrupted run leaves no half installation.
download() {
	target=${1%/}
	has curl || fail "cannot download ZooKeeper: install curl"
	[ ! -e "$target" ] || rmdir "$target" 2>/dev/null || fail "$target already exists"
	mkdir -p "$(dirname "$target")"
	scratch=$(mktemp -d "$target.XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
	trap 'exit 1' INT TERM
	echo "$pins" | while read -r sum path; do
		[ -n "$sum" ] || continue
		jar=$(basename "$(dirname "$path")")-$(basename "$path").jar
		curl -fsSL --retry 2 --max-time 300 -o "$scratch/$jar" \
			"${MAVEN_REPOSITORY:-https://repo.maven.apache.org/maven2}/$path/$jar" ||
			fail "cannot download $jar: install the package zookeeper"
		[ "$(sha256 <"$scratch/$jar")" = "$sum" ] || fail "$jar does not match its pinned checksum"
	done
	mv "$scratch" "$target"
	echo "install-zookeeper: ZooKeeper is in $target" >&2
}

if [ $# -gt 0 ]; then
	download "$1"
	exit
fi

case $(uname) in
Darwin) cache=$HOME/Library/Caches/regent/zookeeper ;;
*) cache=${XDG_CACHE_HOME:-$HOME/.cache}/regent/zookeeper ;;
esac

if [ -n "${REGENT_ZOOKEEPER_JARS:-}" ]; then
	holds_zookeeper "$REGENT_ZOOKEEPER_JARS" ||
		fail "REGENT_ZOOKEEPER_JARS: no zookeeper*.jar in $REGENT_ZOOKEEPER_JARS"
	need_java
	exit
fi
if [ -e /usr/share/java/zookeeper.jar ] || holds_zookeeper "$cache"; then
	need_java
	exit
fi
if [ "$(id -u)" = 0 ] && has apt-get; then
	echo "install-zookeeper: installing the package zookeeper" >&2
	if apt-get update -qq >&2 &&
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends zookeeper >/dev/null; then
		exit
	fi
fi
has java || fail "ZooKeeper is missing: install the package zookeeper"
download "$cache"
