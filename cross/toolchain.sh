#!/usr/bin/env bash
# Usage: [SYSROOT=FOLDER] [PATCHES=FOLDER] toolchain.sh PREFIX LIBC COMPILER...
# Checks that a vendor's toolchain can build the agent, and describes it. When the description changes, `make agent`
# builds everything again.
set -euo pipefail

prefix=$1 libc=$2 compiler=("${@:3}")

fail() {
    echo "cross: $*" >&2
    exit 1
}

# defines MACRO [HEADER]
defines() {
    local macros
    macros=$("${compiler[@]}" -E -dM ${2:+-include "$2"} -x c /dev/null 2>/dev/null) && [[ $macros == *"#define $1 "* ]]
}

check_tools() {
    local tool
    for tool in "${compiler[0]}" "${prefix}ar" "${prefix}ranlib" "${prefix}strip"; do
        command -v "$tool" >/dev/null ||
            fail "there is no $tool. Set CROSS_COMPILE to the toolchain's prefix, such as /opt/sdk/bin/aarch64-linux-gnu-"
    done
    "${compiler[@]}" -E -x c /dev/null >/dev/null || fail "'${compiler[*]}' does not run. Check CC and CFLAGS"
}

architecture() {
    if defines __LP64__ && defines __x86_64__; then
        echo x86_64
    elif defines __LP64__ && defines __AARCH64EL__; then
        echo aarch64
    elif defines __ARMEL__ && defines __ARM_EABI__ && defines __ARM_ARCH_7A__; then
        echo armv7
    else
        fail "'${compiler[*]}' builds for none of x86-64, little-endian ARM64 and ARMv7-A (-march=armv7-a in CFLAGS)," \
            "and the agent runs on nothing else"
    fi
}

check_patches() {
    local file name
    [ -d "$PATCHES" ] || fail "PATCHES=$PATCHES is not a folder"
    for file in "$PATCHES"/*.patch; do
        [ -f "$file" ] || fail "$PATCHES has no file NAME*.patch, where NAME is a library in cross/sources.txt"
        while read -r name _; do
            [[ ${file##*/} != "$name"* ]] || continue 2
        done <"$(dirname "$0")/sources.txt"
        fail "$file is for no library. Start its name with one from cross/sources.txt, as in libelf-fix.patch"
    done
}

[[ $libc == musl || $libc == toolchain ]] || fail "LIBC=$libc is not known. Use musl, or toolchain for the compiler's own C library"
[[ -z ${SYSROOT:-} || ($SYSROOT == /* && -d $SYSROOT) ]] || fail "SYSROOT=$SYSROOT is not the absolute path of a folder"
[ -z "${PATCHES:-}" ] || check_patches
check_tools
architecture=$(architecture)
defines CAP_PERFMON linux/capability.h ||
    fail "'${compiler[*]}' finds no kernel headers of Linux 5.10 or later. Set SYSROOT=FOLDER, or add" \
        "'-isystem FOLDER/include' to CFLAGS after a newer kernel's 'make headers_install'. The box's kernel may be older"

echo "architecture $architecture"
echo "compiler ${compiler[*]}"
echo "version $("${compiler[@]}" --version | sed -n 1p)"
echo "libc $libc"
[ -z "${PATCHES:-}" ] || sha256sum "$PATCHES"/*.patch
