#!/usr/bin/env bash
# Usage: install.sh perfmote|perfmote-collector DESTDIR PREFIX PROGRAM|--remove
# Puts a program and its files in their places, or takes them away. It writes nothing outside PREFIX. Run it from the
# top of the tree.
set -euo pipefail
umask 022

name=$1 destination=$2 prefix=${3%/} program=$4
top=$destination$prefix
doc=share/doc/$name

if [[ ! $3 =~ ^/[A-Za-z0-9_./+-]*$ ]]; then
    echo "install: PREFIX='$3' goes into the systemd units. Give an absolute path of letters, digits and _./+-" >&2
    exit 1
fi

# place MODE SOURCE TARGET
place() {
    if [ "$program" = --remove ]; then
        rm -f "$top/$3"
    elif ! install -D -m "$1" "$2" "$top/$3"; then
        echo "install: cannot write $top/$3. Run it as root, or give another PREFIX or a DESTDIR" >&2
        exit 1
    fi
}

# place_with_prefix MODE SOURCE TARGET: for a file that names the program's path
place_with_prefix() {
    place "$@"
    [ "$program" = --remove ] || sed -i "s,=/usr/bin/,=$prefix/bin/," "$top/$3"
}

place 755 "$program" "bin/$name"
place 644 "build/package/$name.1" "share/man/man1/$name.1"
place 644 "build/package/$name.licences" "$doc/copyright"

if [ "$name" = perfmote ]; then
    place_with_prefix 644 board/perfmote.service lib/systemd/system/perfmote.service
    for file in board/*.conf board/kernel.config; do
        place 644 "$file" "$doc/examples/${file##*/}"
    done
    for file in board/*.sh; do
        place_with_prefix 755 "$file" "$doc/examples/${file##*/}"
    done
else
    place_with_prefix 644 packaging/perfmote-collector.service lib/systemd/system/perfmote-collector.service
    place 644 packaging/perfmote-collector.default "$doc/examples/perfmote-collector.default"
    place 644 packaging/perfmote-alerts.yml "$doc/examples/perfmote-alerts.yml"
fi

if [ "$program" = --remove ] && [ -d "$top/$doc/examples" ]; then
    rmdir --ignore-fail-on-non-empty "$top/$doc/examples" "$top/$doc"
fi
