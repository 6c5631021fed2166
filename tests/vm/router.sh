# shellcheck shell=dash disable=SC2034 # helpers.sh reads the variables
# How a router starts, and what its script can call besides helpers.sh.

COLLECTOR=https://collector.example:${COLLECTOR##*:}
# At the config's own max-rate, the kernel's symbols would take minutes.
AGENT_FLAGS='--config /etc/perfmote.conf --max-rate 1M'
add_entropy </etc/urandom.seed

# Starts syslogd, dnsmasq, which logs each query to it, and the server that dnsmasq forwards to. Like OpenWrt's init, it
# keeps them in the foreground.
start_services() {
    syslogd -n -O /tmp/messages -s 64 -b 1 &
    until [ -e /dev/log ]; do sleep 0.1; done
    for server in upstream dnsmasq; do
        /usr/sbin/dnsmasq --keep-in-foreground --conf-file=/etc/$server.conf --pid-file=/tmp/$server.pid &
        until [ -s /tmp/$server.pid ]; do sleep 0.1; done
    done
}

# feed COMMAND...: gives a command an input that never ends, and pauses it once it has run for 0.1 s
feed() {
    yes "$(cat /etc/hosts.lan)" | "$@" >/dev/null &
    until [ "$(cut -d ' ' -f 14 /proc/$!/stat)" -ge 10 ]; do sleep 0.05; done
    kill -STOP $!
    script_pids="$script_pids $!"
}

# Starts what a router's scripts spend their time in, and leaves it paused. So none of the time that run_scripts gives
# it passes before main or after it.
# shellcheck disable=SC2016 # the dollars are for ash and awk
prepare_scripts() {
    script_pids=
    feed ash -c 'count() { case $1 in *.1?) teens=$((teens + ${1##*.})) ;; *) printf "%s %s\n" "${1%.*}" "$2" ;; esac; }
        while read -r address name; do count "$address" "$name"; done'
    feed awk '$2 ~ /^host[0-9]+/ { split($1, part, "."); seen[$2] = sprintf("%s:%x", $2, part[4]) }'
    feed sed 's/^\([0-9.]*\) /\1,/'
    feed gzip
}

# run_scripts SECONDS: each for that long
run_scripts() {
    for pid in $script_pids; do
        kill -CONT "$pid"
        sleep "$1"
        kill -STOP "$pid"
    done
}
