#!/bin/sh
# Adds the package's user. A new install starts nothing, and an upgrade restarts a service that was running.
set -eu

name=$DPKG_MAINTSCRIPT_PACKAGE
[ "$1" = configure ] || exit 0

if ! getent passwd "$name" >/dev/null; then
    group=--user-group
    ! getent group "$name" >/dev/null || group=--gid=$name
    useradd --system "$group" --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin "$name"
fi

if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    [ -z "${2:-}" ] || deb-systemd-invoke try-restart "$name.service" || true
fi
[ -n "${2:-}" ] || echo "$name is not started. See 'man $name', then run: systemctl enable --now $name"
