#!/bin/busybox sh
# shellcheck shell=dash
# A board's first process: copies /added onto the Debian on its disk, and hands over to that system's systemd.
set -e

export PATH=/bin
/bin/busybox --install -s /bin
mount -t devtmpfs devtmpfs /dev
while read -r module; do
    insmod "/modules/$module.ko"
done </modules/order
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
mount -t ext4 /dev/vda /mnt
cp -R /added/. /helpers.sh /script /mnt
cp /bin/split /bin/bpf_lab /mnt/usr/local/bin
exec switch_root /mnt /lib/systemd/systemd
