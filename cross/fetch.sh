#!/usr/bin/env bash
# Usage: fetch.sh FOLDER [LIST]
# Fills FOLDER with the archives in LIST, by default sources.txt, each checked against its pinned checksum. They are
# copied from $SOURCE_ARCHIVES where that is set, and downloaded from a Debian mirror otherwise.
set -euo pipefail

here=$(dirname "$0")
folder=$1 list=${2:-$here/sources.txt}

fail() {
    echo "cross: $*" >&2
    exit 1
}

matches() {
    [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$2  -" ]
}

# apt's downloader comes first because it knows the machine's proxy settings.
download() {
    if [ -x /usr/lib/apt/apt-helper ]; then
        /usr/lib/apt/apt-helper -qq -o APT::Sandbox::User=root download-file "$1" "$2"
    else
        curl --fail --silent --show-error --location --output "$2" "$1"
    fi
}

obtain() {
    local path=$1 target=$2 file=${1##*/} mirror
    if [ -n "${SOURCE_ARCHIVES:-}" ]; then
        [ -f "$SOURCE_ARCHIVES/$file" ] || fail "$file is not in $SOURCE_ARCHIVES; $list lists the archives"
        cp "$SOURCE_ARCHIVES/$file" "$target"
        return
    fi
    mirror=$("$here/../scripts/debian-mirror.sh")
    [ -n "$mirror" ] ||
        fail "no Debian mirror is known: run 'apt-get update', set DEBIAN_MIRROR=URL, or set SOURCE_ARCHIVES=FOLDER"
    echo "cross: downloading $file"
    download "$mirror/$path" "$target" ||
        fail "cannot download $file. If the mirror has dropped this version, take the file from Debian's" \
            "snapshot archive and set SOURCE_ARCHIVES=FOLDER (docs/building.md)"
}

mkdir -p "$folder"
while read -r name checksum path; do
    [[ $name == '#'* ]] && continue
    archive=$folder/${path##*/}
    matches "$archive" "$checksum" && continue
    rm -f "$archive.part"
    obtain "$path" "$archive.part" </dev/null
    matches "$archive.part" "$checksum" || {
        rm -f "$archive.part"
        fail "${path##*/} does not have the checksum pinned in $list; get a clean copy"
    }
    mv "$archive.part" "$archive"
done <"$list"
