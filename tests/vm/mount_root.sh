#!/bin/busybox sh
# shellcheck shell=dash
# The first process of a board that boots from flash. As OpenWrt does, it lays a file system that can be written over a
# squashfs that cannot, and makes that the root. The initramfs is then freed.

mount_root() {
    /bin/busybox --install -s /bin &&
        mount -t devtmpfs devtmpfs /dev || return
    while read -r module; do
        insmod "/modules/$module.ko" || return
    done </modules/order
    mkdir /rom /overlay &&
        mount -t squashfs -o ro /dev/vda /rom &&
        mount -t tmpfs tmpfs /overlay &&
        mkdir /overlay/upper /overlay/work &&
        mount -t overlay -o lowerdir=/rom,upperdir=/overlay/upper,workdir=/overlay/work overlay /mnt &&
        mkdir /mnt/rom /mnt/overlay &&
        mount --move /rom /mnt/rom &&
        mount --move /overlay /mnt/overlay &&
        mount -t tmpfs tmpfs /mnt/tmp &&
        mount -t tmpfs tmpfs /mnt/var/lib &&
        umount /dev
}

export PATH=/bin
mount_root && exec switch_root /mnt /init
reboot -f
