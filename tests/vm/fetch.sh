#!/usr/bin/env bash
# Usage: fetch.sh FOLDER SUITE ARCH kernel|kernel_16k|busybox|nginx|perf|servers|prometheus|clickhouse
# Unpacks Debian's current cloud kernel, its kernel with 16K pages, its static busybox, or another of its programs into FOLDER.
# apt checks the archive's signature, in a state of its own, so the machine's sources and package lists are left alone.
set -euo pipefail

folder=$1 suite=$2 arch=$3 part=$4
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

fail() {
    echo "boards: $*" >&2
    exit 1
}

private_apt() {
    "$1" -qq -o Dir::State="$scratch" -o Dir::State::status="$scratch/status" -o Dir::Cache="$scratch" \
        -o Dir::Etc::sourcelist="$scratch/sources.list" -o Dir::Etc::sourceparts="$scratch/none" \
        -o Dir::Etc::preferences="$scratch/none/preferences" -o Dir::Etc::preferencesparts="$scratch/none" \
        -o APT::Architecture="$arch" -o APT::Architectures="$arch" -o APT::Sandbox::User="$(id -un)" \
        -o Acquire::Retries=3 -o Acquire::Languages=none "${@:2}"
}

read_index() {
    mkdir -p "$scratch/lists/partial" "$scratch/none"
    touch "$scratch/status"
    echo "deb [arch=$arch signed-by=$keyring target=Packages] $mirror $suite main" >"$scratch/sources.list"
    private_apt apt-get update --error-on=any ||
        fail "cannot read the signed index of $suite. Set DEBIAN_MIRROR=URL to a mirror that has it"
}

unpack() {
    echo "boards: downloading $1 ($suite, $arch)"
    (cd "$scratch" && private_apt apt-get download "$1") || fail "cannot download $1 from $suite"
    dpkg-deb --extract "$scratch"/*.deb "$scratch/package"
}

# take_kernel [FLAVOUR MODULES]
take_kernel() {
    if [ "$arch$#" = armhf0 ]; then # which has no cloud kernel
        take_kernel armmp 'virtio[a-z_]*\|net_failover\|failover\|squashfs\|overlay\|veth\|bridge\|stp\|llc\|sch_ingress\|cls_bpf\|fuse'
        return
    fi
    local package flavour=${1:-cloud-$arch}
    package=$(private_apt apt-cache show "linux-image-$flavour" | sed -n 's/^Depends:.*\(linux-image-[^ ,]*\).*/\1/p')
    [ -n "$package" ] || fail "$suite has no $flavour kernel"
    unpack "$package"
    mv "$scratch"/package/boot/vmlinuz-* "$scratch/result/vmlinuz"
    mv "$scratch"/package/boot/config-* "$scratch/result/config"
    mkdir "$scratch/result/modules"
    find "$scratch/package" -regex ".*/\(${2:-.*}\)\.ko[.a-z]*" -exec mv -t "$scratch/result/modules" {} +
}

# It has every driver, so only those that a board needs are kept.
take_kernel_16k() {
    take_kernel "$arch-16k" 'virtio[a-z_]*\|net_failover\|failover'
}

take_busybox() {
    unpack busybox-static
    mv "$scratch/package/bin/busybox" "$scratch/result/busybox"
}

take_nginx() {
    unpack nginx
    mv "$scratch/package/usr/sbin/nginx" "$scratch/result/nginx"
}

take_prometheus() {
    unpack prometheus
    mv "$scratch"/package/usr/bin/{prometheus,promtool} "$scratch/result"
}

# take_with_libraries FILE TARGET
take_with_libraries() {
    local library
    cp --dereference "$1" "$2"
    for library in $(readelf --dynamic "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
        [ -e "$scratch/result/lib/$library" ] ||
            take_with_libraries "$(find "$scratch/package" -name "$library" -print -quit)" "$scratch/result/lib/$library"
    done
}

# unpack_with_dependencies PACKAGE...
unpack_with_dependencies() {
    local package
    echo "boards: downloading $* with libraries ($suite, $arch)"
    mkdir -p "$scratch/archives/partial"
    private_apt apt-get install --download-only --no-install-recommends --yes "$@" >/dev/null ||
        fail "cannot download $* from $suite"
    for package in "$scratch"/archives/*.deb; do
        dpkg-deb --extract "$package" "$scratch/package"
    done
}

# take_program PACKAGE FILE
take_program() {
    unpack_with_dependencies "$1"
    mkdir "$scratch/result/lib"
    take_with_libraries "$scratch/package/$2" "$scratch/result/${2##*/}"
}

take_perf() {
    take_program linux-perf usr/bin/perf
}

take_servers() {
    unpack_with_dependencies nginx python3 sqlite3
    mv "$scratch"/package/{lib,usr} "$scratch/result"
    rm -r "$scratch/result/usr/share"
}

take_clickhouse() {
    take_program clickhouse-server usr/sbin/clickhouse-server
}

command -v apt-get >/dev/null || fail "the boards' kernels are fetched with apt, which this machine lacks"
mirror=$("$(dirname "$0")/../../scripts/debian-mirror.sh")
[ -n "$mirror" ] || fail "no Debian mirror is known: run 'apt-get update', or set DEBIAN_MIRROR=URL"

mkdir -p "$(dirname "$folder")"
scratch=$(mktemp -d "$(realpath "$folder").XXXXXX")
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/result"
read_index
"take_$part"
rm -rf "$folder"
mv "$scratch/result" "$folder"
