#!/bin/sh
# Stops the service of a package that is being removed. Through an upgrade it goes on running.
set -eu

if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
    deb-systemd-invoke stop "$DPKG_MAINTSCRIPT_PACKAGE.service" || true
fi
