#!/usr/bin/env bash
# Usage: man.sh PROGRAM TEMPLATE
# Prints a man page: the template, with what the program's --help says of each command in place of the line @COMMANDS@.
set -euo pipefail
export LC_ALL=C

program=$1 template=$2

helps() {
    local command
    for command in $("$program" --help | awk '/^  [a-z]/ { print $1 }'); do
        echo "@command $command"
        "$program" "$command" --help
    done
}

version=$("$program" --version)
sed -e "s/@VERSION@/${version#* }/" -e '/^@COMMANDS@$/,$d' "$template"
helps | awk -f "$(dirname "$0")/help-to-man.awk"
sed '1,/^@COMMANDS@$/d' "$template"
