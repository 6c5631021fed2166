#!/usr/bin/env bash
# Usage: SOURCE_DATE_EPOCH=SECONDS tarball.sh NAME.tar.gz
# Reads lines of "FILE PATH", and packs each file as NAME/PATH. The result depends on nothing but that date, the
# files' contents, and which of them are executable.
set -euo pipefail
export LC_ALL=C

tarball=$1
name=$(basename "$tarball" .tar.gz)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

while read -r file path; do
    mode=644
    [ ! -x "$file" ] || mode=755
    install -D -m $mode "$file" "$stage/$name/$path"
done

mkdir -p "$(dirname "$tarball")"
tar --create --directory "$stage" --format=gnu --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 \
    --numeric-owner --mode=u=rwX,go=rX,a-s "$name" | gzip --no-name >"$tarball"
