#!/bin/busybox sh
# shellcheck shell=dash
# A board's first process: sets the guest up, runs /script between two marks on the console, and stops.

set_up() {
    /bin/busybox --install -s /bin &&
        mount -t proc proc /proc &&
        mount -t sysfs sysfs /sys &&
        mount -t devtmpfs devtmpfs /dev || return
    # When the host is busy, interrupts seem slow, and the kernel would lower its limit on the rate of samples.
    echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
    while read -r module; do
        [ -e "/sys/module/$module/initstate" ] || insmod "/modules/$module.ko" || return
        rm "/modules/$module.ko"
    done </modules/order
    ip link set lo up &&
        ip link set eth0 up &&
        ip address add 10.0.2.15/24 dev eth0
}

export PATH=/bin
if set_up; then
    echo "@begin"
    sh -e -c '. /helpers.sh; . /script' </dev/null
    echo "@end $?"
fi
stty onlcr # changing a setting waits for the console to drain
reboot -f
