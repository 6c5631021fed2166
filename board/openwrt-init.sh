#!/bin/sh /etc/rc.common
# The agent under OpenWrt's procd. Install it as /etc/init.d/perfmote, then run `service perfmote enable`.
# shellcheck shell=dash disable=SC2034 # rc.common reads these

USE_PROCD=1
START=90
STOP=10

PROGRAM=/usr/bin/perfmote
CONFIG=/etc/perfmote.conf

start_service() {
    # With a mistake in the config there is no instance for procd to respawn.
    "$PROGRAM" plan --config "$CONFIG" >/dev/null || return
    procd_open_instance
    procd_set_param command "$PROGRAM" run --config "$CONFIG" --syslog
    # Restart a minute after an exit, however often. After the OOM killer it comes back by itself.
    procd_set_param respawn 600 60 0
    # It delivers or spools what it holds before it exits.
    procd_set_param term_timeout 45
    procd_set_param stderr 1
    procd_close_instance
}

# procd's own reload would miss a new token or certificate, as it acts only if the instance has changed.
reload_service() {
    procd_send_signal perfmote '*' HUP
}
