# Builds a userland as router firmware is built: against a shared musl, for size, with no frame pointers and no build
# ids, and shipped without section headers. make/firmware.mk runs it with:
#   ARCH, CROSS   the architecture as musl names it, and the toolchain's prefix
#   FLAGS         for the core and its instruction set
#   KIND          bare, or tables for the same code with unwind tables
#   PROGRAMS      which of busybox and dnsmasq to build
#   ARCHIVES      the folders that cross/fetch.sh filled
#   HEADERS       a folder with the kernel's headers
#   OUT           gets root/ for the box, symbols/ with the unstripped files, and the compiler cc with its sdk/
HERE := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
WORK := $(OUT).work
LOADER := /lib/ld-musl-$(ARCH).so.1

# On ARM64 the first flag alone leaves the tables in.
compile_bare := -fno-asynchronous-unwind-tables -fno-unwind-tables
compile_tables := -fasynchronous-unwind-tables
link_bare := -Wl,-T,no-tables.ld
link_tables := -Wl,--eh-frame-hdr
COMPILE := $(FLAGS) -Os -g -fomit-frame-pointer $(compile_$(KIND))
LINK := -Wl,--build-id=none
# Only for what is built here: a program that someone builds with cc keeps the tables that its own flags give it.
OWN_LINK := -L$(HERE) $(link_$(KIND))

export LC_ALL := C
MAKEOVERRIDES :=
unexport DESTDIR CPPFLAGS CFLAGS LDFLAGS ARCH

# $(call unpack,NAME)
pinned = $(notdir $(shell awk '$$1 == "$1" { print $$3 }' $(HERE)/sources.txt $(HERE)/../../cross/sources.txt))
unpack = mkdir -p $(WORK)/$1 && tar -C $(WORK)/$1 --strip-components=1 --no-same-owner \
	-xf $(firstword $(wildcard $(ARCHIVES:%=%/$(call pinned,$1))))
# $(call ship,FILE,PATH ON THE BOX). Like sstrip, this keeps only what the program headers describe.
ship = cp $1 $(OUT)/symbols/$(notdir $2) && mkdir -p $(dir $(OUT)/root$2) && llvm-objcopy --strip-sections $1 $(OUT)/root$2
# $(call quietly,NAME,COMMANDS): in the unpacked source. Only a failure is shown.
quietly = (cd $(WORK)/$1 && $2) >$(WORK)/$1.log 2>&1 || { tail -n 40 $(WORK)/$1.log >&2; exit 1; }

.SILENT:
.PHONY: all musl busybox dnsmasq

all: musl $(PROGRAMS)
	rm -rf $(WORK)

musl:
	echo "firmware: building $(strip musl $(PROGRAMS)) for $(ARCH), $(KIND)"
	rm -rf $(OUT) $(WORK)
	mkdir -p $(OUT)/sdk/include $(OUT)/symbols
	cp -R $(addprefix $(HEADERS)/,linux asm asm-generic) $(OUT)/sdk/include/
	$(call unpack,$@)
	+$(call quietly,$@,./configure --target=$(ARCH) --prefix=$(OUT)/sdk --syslibdir=$(WORK) --disable-wrapper \
		CC='$(strip $(CROSS)gcc $(FLAGS))' AR=$(CROSS)ar RANLIB=$(CROSS)ranlib CFLAGS='-w $(COMPILE)' LDFLAGS='$(LINK) $(OWN_LINK)' && \
		$(MAKE) -s install)
	$(call ship,$(OUT)/sdk/lib/libc.so,/lib/libc.so)
	ln -s libc.so $(OUT)/root$(LOADER)
	echo '$(CROSS)gcc $(COMPILE) -fstack-protector $(LINK) -Wl,--dynamic-linker=$(LOADER)' >$(OUT)/sdk/command
	cp $(HERE)/cc.sh $(OUT)/cc

# Its default configuration, less the applets that are not listed. It is linked at a fixed address.
APPLETS := ASH AWK BASE64 BASENAME BUSYBOX CAT CHMOD CHOWN CHROOT CMP CP CUT DATE DD DF DIFF DIRNAME DMESG DU ECHO \
	ENV EXPR FALSE FIND FREE GREP GUNZIP GZIP HALT HEAD HEXDUMP HOSTNAME HTTPD ID INSMOD IP KILL LN LOGGER LOGREAD LS \
	MD5SUM MKDIR MKFIFO MKTEMP MOUNT MV NC NETSTAT NICE NPROC NSLOOKUP OD PGREP PIDOF PING PRINTF PS READLINK REALPATH \
	REBOOT RM RMDIR RMMOD SED SEQ SETSID SHA256SUM SH_IS_ASH SLEEP SORT START_STOP_DAEMON STAT STTY SU SYNC \
	SYSLOGD TAIL TAR TASKSET TEE TEST TEST1 TIMEOUT TOP TOUCH TR TRUE TRUNCATE UMOUNT UNAME UNIQ UNSHARE UPTIME USLEEP \
	WC WGET WHICH XARGS YES
BUSYBOX_MAKE = $(MAKE) CROSS_COMPILE=$(CROSS) CC=$(OUT)/cc SKIP_STRIP=y EXTRA_CFLAGS='-w -fno-pie $(compile_$(KIND))' \
	CFLAGS_busybox='-no-pie $(OWN_LINK)'
busybox: musl
	$(call unpack,$@)
	cd $(WORK)/$@ && grep -rhoP '^//applet:\s*IF_\K(?!NOT_)\w+' . | grep -vxF $(APPLETS:%=-e %) | \
		sed 's/.*/s,^CONFIG_&=y,# CONFIG_& is not set,/' >unlisted.sed
	+$(call quietly,$@,$(BUSYBOX_MAKE) defconfig && sed -i -f unlisted.sed .config && \
		$(BUSYBOX_MAKE) oldconfig </dev/null && $(BUSYBOX_MAKE) busybox)
	$(call ship,$(WORK)/$@/busybox_unstripped,/bin/busybox)

# It is position-independent. The oldest board's kernel has no inotify. Its makefile needs the built-in rules.
dnsmasq: musl
	$(call unpack,$@)
	+$(call quietly,$@,MAKEFLAGS= $(MAKE) CC=$(OUT)/cc CFLAGS='-w -fpie' COPTS=-DNO_INOTIFY LDFLAGS='-pie $(OWN_LINK)')
	$(call ship,$(WORK)/$@/src/dnsmasq,/usr/sbin/dnsmasq)
