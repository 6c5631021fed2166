#!/usr/bin/env bash
# Usage: as-root.sh COMMAND...
# Runs the command as root, through sudo if need be.
set -euo pipefail

if [ "$(id -u)" = 0 ]; then
    exec "$@"
elif command -v sudo >/dev/null; then
    echo "This needs root, so it runs through sudo: $*" >&2
    exec sudo "$@"
fi
echo "This needs root, and there is no sudo here. As root, run: $*" >&2
exit 1
