# shellcheck shell=dash
# What a board's script can call. The harness sets BOARD and COLLECTOR.

# The next agents report as a device of their own, which the test reads as boot[NAME].
name_run() {
    device=$BOARD-$1
}

# Copies the agent's log to the console as it comes, so that a board that hangs still shows it.
relay_log() {
    while IFS= read -r line; do
        printf '%s\n' "$line" >>/tmp/agent.log
        printf '@log %s %s\n' "${device:-$BOARD}" "$line" >/dev/console
    done </tmp/agent.pipe
}

# start_agent FLAG...: returns once the agent is ready. $AGENT_PREFIX is a command to run it under, and
# $AGENT_FLAGS come before the others.
# Under emulation it always costs more than its limit, and at a high rate it could not keep up with stack copies.
start_agent() {
    # shellcheck disable=SC2086 # they may be several words, or none
    set -- ${AGENT_FLAGS:-} "$@"
    case "$*" in
    *--unwind* | *--config*) ;;
    *--frequency* | *--period*) set -- "$@" --unwind fp ;;
    esac
    : >/tmp/agent.log
    [ -p /tmp/agent.pipe ] || mkfifo /tmp/agent.pipe
    relay_log &
    relay_pid=$!
    # shellcheck disable=SC2086 # the prefix may be several words, or none
    ${AGENT_PREFIX:-} perfmote run --collector "$COLLECTOR" --device "${device:-$BOARD}" --cpu-limit off "$@" 2>/tmp/agent.pipe &
    agent_pid=$!
    until grep -qw ready /tmp/agent.log; do
        kill -0 "$agent_pid" || return
        sleep 0.1
    done
}

# Returns the agent's exit status, once it has delivered what it had.
stop_agent() {
    kill "$agent_pid"
    wait "$relay_pid"
    wait "$agent_pid"
}

# Prints the bytes that the agent's processes take, by the kernel's account: their Pss, with each ring counted whole.
agent_memory() {
    for pid in $(pidof perfmote); do cat "/proc/$pid/smaps"; done | awk '
        /^[0-9a-f]+-/ { field = /\[perf_event\]/ ? "Size:" : "Pss:" }
        $1 == field { total += $2 }
        END { print total * 1024 }'
}

# collector_has COMM PATTERN: whether a folded stack of that process, as delivered so far, matches
collector_has() {
    wget -qO- "$COLLECTOR/api/v1/profile?device=${device:-$BOARD}&comm=$1&format=folded" | grep -q "$2"
}

# Mounts cgroup v2 on /sys/fs/cgroup. The kernel gives a cgroup no perf_event state, and so no records, until
# some controller has been enabled. The oldest kernel has none.
mount_cgroup2() {
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    ! grep -qw cpu /sys/fs/cgroup/cgroup.controllers || echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
}

# in_cgroup FOLDER COMMAND...
in_cgroup() {
    sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$@"
}

# set_online CPU 0|1
set_online() {
    echo "$2" >"/sys/devices/system/cpu/cpu$1/online"
}
