#!/bin/sh
# The agent under BusyBox's init. Install it as /etc/init.d/S90perfmote, where Buildroot's rcS finds it.
# The agent logs to syslog. After the OOM killer it comes back by itself.

PROGRAM=/usr/bin/perfmote
CONFIG=/etc/perfmote.conf
PIDFILE=/var/run/perfmote.pid
# shellcheck source=/dev/null
[ ! -r /etc/default/perfmote ] || . /etc/default/perfmote

# By name and not by program, which an upgrade replaces while it runs.
signal() {
    start-stop-daemon -K -q -s "$1" -p "$PIDFILE" -n "${PROGRAM##*/}"
}

is_running() {
    signal 0
}

fail() {
    echo "perfmote: $*" >&2
    exit 1
}

start() {
    if is_running; then
        echo "perfmote is already running"
        return
    fi
    # In the background, a mistake in the config would not reach whoever typed this.
    "$PROGRAM" plan --config "$CONFIG" >/dev/null || fail "not started"
    start-stop-daemon -S -q -b -m -p "$PIDFILE" -x "$PROGRAM" -- run --config "$CONFIG" --syslog
    sleep 1
    if ! is_running; then
        rm -f "$PIDFILE"
        fail "it exited at once. The cause is in syslog, or run: $PROGRAM run --config $CONFIG"
    fi
    echo "perfmote started"
}

# It delivers or spools what it holds first, which may take 45 s.
stop() {
    signal TERM
    seconds=0
    while is_running; do
        [ $seconds -lt 45 ] || signal KILL
        sleep 1
        seconds=$((seconds + 1))
    done
    rm -f "$PIDFILE"
    echo "perfmote stopped"
}

status() {
    if ! is_running; then
        echo "perfmote is not running"
        exit 3
    fi
    "$PROGRAM" status --config "$CONFIG"
}

case ${1:-} in
start) start ;;
stop) stop ;;
restart) stop && start ;;
reload) signal HUP || fail "it is not running; start it" ;;
status) status ;;
*)
    echo "Usage: $0 start|stop|restart|reload|status" >&2
    exit 2
    ;;
esac
