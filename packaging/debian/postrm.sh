#!/bin/sh
# A purge takes the agent's spool too. The collector's store may be a fleet's only history, so it stays, as do the users.
set -eu

name=$DPKG_MAINTSCRIPT_PACKAGE

if [ "$1" = purge ]; then
    rm -f "/etc/systemd/system/multi-user.target.wants/$name.service"
    if [ "$name" = perfmote ]; then
        rm -rf /var/lib/perfmote
    else
        rm -rf /var/cache/perfmote-collector
        [ ! -d /var/lib/perfmote-collector ] || echo "The store in /var/lib/perfmote-collector is kept."
    fi
fi

if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
fi
