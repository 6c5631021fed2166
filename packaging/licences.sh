#!/usr/bin/env bash
# Usage: licences.sh ARCHIVES agent LIBC
#        licences.sh ARCHIVES collector NODE_MODULES
# Prints a program's licence, and those of everything that is linked into it. The texts come from the pinned archives,
# the npm packages and the toolchain.
set -euo pipefail
export LC_ALL=C

root=$(dirname "$0")/..
archives=$1

heading() {
    printf '\n======== %s ========\n\n' "$*"
}

archive_of() {
    awk -v name="$1" '$1 == name { sub(".*/", "", $3); print $3 }' "$root/cross/sources.txt"
}

# from_archive LIBRARY FILE...
from_archive() {
    local files=("${@:2}")
    tar -xOf "$archives/$(archive_of "$1")" --wildcards --no-wildcards-match-slash --occurrence "${files[@]/#/*/}"
}

# library NAME TERMS FILE...
library() {
    local version
    version=$(archive_of "$1" | sed 's/.*_//; s/\.orig.*//')
    heading "$1 $version: $2"
    from_archive "$1" "${@:3}"
}

# Debian's gcc has the exception's text. The exception asks for no notice, so elsewhere its name is enough.
libgcc() {
    local copyright
    heading "libgcc: GPL-3.0-or-later WITH GCC-exception-3.1"
    echo "The compiler's support routines. The GCC Runtime Library Exception lets them be shipped under the program's terms."
    copyright=/usr/share/doc/gcc-$(gcc -dumpversion 2>/dev/null || true)-base/copyright
    [ ! -f "$copyright" ] || sed -n '/^GCC RUNTIME LIBRARY EXCEPTION/,/license of GCC\.$/p' "$copyright"
}

agent() {
    if [ "$1" = musl ]; then
        library musl MIT COPYRIGHT
    else
        heading "The toolchain's C library"
        echo "It is linked statically. Add its licence here before you ship this build."
    fi
    library zlib Zlib LICENSE
    library libbpf "BSD-2-Clause, of its two licences" LICENSE.BSD-2-Clause
    library protobuf-c BSD-2-Clause LICENSE
    library zstd "BSD-3-Clause, of its two licences" LICENSE
    library mbedtls "Apache-2.0, of its two licences" LICENSE
    library inih BSD-3-Clause LICENSE.txt
    library libelf "LGPL-3.0-or-later, of its two licences" COPYING-LGPLV3 COPYING
    cat <<END

This program contains libelf, from elfutils, copyright Red Hat, Inc. and others. The library and its use are covered by
the GNU Lesser General Public License above. You may change it and link the program again: the source bundle,
perfmote-VERSION-source.tar.gz, has the source of both, and its docs/install.md has the commands.
END
    libgcc
}

collector() {
    local folder copyright=/usr/share/doc/libiberty-dev/copyright
    for folder in "$1"/*/ "$1"/@*/*/; do
        [ -f "$folder/package.json" ] || continue # npm 9 leaves the empty folders of the scopes that it omits
        heading "$(basename "$folder") $(sed -n 's/^[[:space:]]*"version": *"\([^"]*\)".*/\1/p' "$folder/package.json"), in the web page"
        cat "$folder/LICENSE"
    done
    heading "libiberty: LGPL-2.1-or-later"
    echo "Its demanglers for C++ and Rust, copyright the Free Software Foundation, are linked statically."
    [ ! -f $copyright ] || cat $copyright
    from_archive libbpf LICENSE.LGPL-2.1
    libgcc
}

cat "$root/NOTICE" "$root/LICENSE"
"$2" "$3"
