#!/bin/sh
# Usage: cc ARGUMENT...
# build.mk copies this beside a firmware's musl. It is gcc with that firmware's flags and C library. A later flag wins.
here=$(dirname "$(readlink -f "$0")")
read -r gcc flags <"$here/sdk/command"
# shellcheck disable=SC2086 # they are several words
exec "$gcc" $flags -nostdinc -isystem "$here/sdk/include" -iwithprefix include -B "$here/sdk/lib" -L "$here/sdk/lib" \
    -static-libgcc "$@"
