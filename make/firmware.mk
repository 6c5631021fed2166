# A userland as routers ship it, in $(FIRMWARE)/ARCH/KIND: `bare` has no unwind tables, and `tables` is its twin with
# them. ARM64 and ARMv7, which is Thumb-2, have musl, BusyBox and dnsmasq. The others have only musl: x86-64, i686, and
# `arm`, which is ARMv7 in the Arm instruction set. The tests find the folder as build/firmware.

FIRMWARE_FILES := $(addprefix tests/firmware/,sources.txt build.mk cc.sh no-tables.ld)
FIRMWARE_RECIPE := $(shell { grep '^musl' cross/sources.txt; cat $(FIRMWARE_FILES); } | sha256sum | cut -c 1-12)
FIRMWARE := $(CACHE)/firmware-$(FIRMWARE_RECIPE)-$(TOOLCHAINS)
FIRMWARE_ARCHIVES := $(CACHE)/firmware-archives
FIRMWARE_KINDS := bare tables
FIRMWARE_ARCHS := $(ARCHS) i686 arm
ROUTER_ARCHS := aarch64 armv7
$(foreach arch,$(ROUTER_ARCHS),$(eval firmware_programs_$(arch) := busybox dnsmasq))
cross_arm := $(cross_armv7)
firmware_flags_armv7 := -march=armv7-a -mthumb
firmware_flags_arm := -march=armv7-a -marm
musl_arch = $(or $(if $(filter arm%,$1),arm),$(subst i686,i386,$1))
headers_of = $(call sysroot,$(subst i686,x86_64,$(patsubst arm,armv7,$1)))

$(FIRMWARE_ARCHIVES)/.checked-$(FIRMWARE_RECIPE): | build/.tools
	cross/fetch.sh $(@D) tests/firmware/sources.txt
	touch $@

build/firmware:
	mkdir -p $(@D) $(FIRMWARE)
	ln -sfn $(abspath $(FIRMWARE)) $@

define firmware_rules
$(FIRMWARE_KINDS:%=$(FIRMWARE)/$1/%/.built): $(FIRMWARE)/$1/%/.built: | $(call headers_of,$1)/.built \
		$(FIRMWARE_ARCHIVES)/.checked-$(FIRMWARE_RECIPE)
	$$(MAKE) -f tests/firmware/build.mk ARCH=$(call musl_arch,$1) CROSS=$(call cross,$1) KIND=$$* PROGRAMS='$(firmware_programs_$1)' \
		ARCHIVES='$(CACHE)/archives $(FIRMWARE_ARCHIVES)' FLAGS='$(firmware_flags_$1)' \
		HEADERS=$(call headers_of,$1)/include OUT=$$(abspath $$(@D))
	touch $$@

firmware-$1: $(FIRMWARE_KINDS:%=$(FIRMWARE)/$1/%/.built) build/firmware
endef
$(foreach arch,$(FIRMWARE_ARCHS),$(eval $(call firmware_rules,$(arch))))

.PHONY: build/firmware $(FIRMWARE_ARCHS:%=firmware-%)

# The forwarder in each build, UNWINDING-LINKING, on the C library without tables. The box gets it stripped. On x86-64
# it runs on this machine, so the loader stays in the cache.
FORWARDERS := $(foreach unwinding,bare tables frames,$(unwinding)-dynamic $(unwinding)-static) tables-sstrip bare-fast
forwarder_tables := -fasynchronous-unwind-tables
forwarder_frames := -fno-omit-frame-pointer
forwarder_static := -static
forwarder_sstrip := -static
# Here main ends with a call that never returns, right before _start.
forwarder_fast := -static -O2
forwarder_loader_x86_64 := -Wl,--dynamic-linker=$(abspath $(FIRMWARE))/x86_64/bare/root/lib/libc.so

define forwarder_rules
$(FORWARDERS:%=build/$1/forwarder/symbols/%): build/$1/forwarder/symbols/%: tests/firmware/forwarder.c tests/workloads/spin.h \
		$(FIRMWARE)/$1/bare/.built
	mkdir -p $$(@D)
	$(FIRMWARE)/$1/bare/cc $$(BASE_FLAGS) -fno-ipa-cp -fno-ipa-sra -fno-builtin-memcpy $$(foreach word,$$(subst -, ,$$*),$$(forwarder_$$(word))) \
		$(forwarder_loader_$1) $$< -o $$@

build/$1/forwarder/root/%: build/$1/forwarder/symbols/%
	mkdir -p $$(@D)
	llvm-objcopy $$(if $$(findstring sstrip,$$*),--strip-sections,--strip-all) $$< $$@

forwarders-$1: $(FORWARDERS:%=build/$1/forwarder/root/%) build/firmware
endef
$(foreach arch,$(ARCHS),$(eval $(call forwarder_rules,$(arch))))

define router_rules
build/$1/router/%: tests/firmware/%.c $(FIRMWARE)/$1/bare/.built
	mkdir -p $$(@D)
	$(FIRMWARE)/$1/bare/cc $$(BASE_FLAGS) -s $$< -o $$@

router-$1: board-$1 forwarders-$1 $(addprefix build/$1/router/,add_entropy dns_load)
endef
$(foreach arch,$(ROUTER_ARCHS),$(eval $(call router_rules,$(arch))))

router: router-aarch64 firmware-aarch64 $(BOARDS)/aarch64-5.10/vmlinuz
test-programs: router router-armv7 firmware-x86_64 forwarders-x86_64

.PHONY: router $(ROUTER_ARCHS:%=router-%) $(ARCHS:%=forwarders-%)
