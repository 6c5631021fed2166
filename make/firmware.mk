# A userland as routers ship it, in $(FIRMWARE)/ARCH/KIND: `bare` has no unwind tables, and `tables` is its twin with
# them. ARM64 has musl, BusyBox and dnsmasq, and x86-64 only musl. The tests find the folder as build/firmware.

FIRMWARE_FILES := $(addprefix tests/firmware/,sources.txt build.mk cc.sh no-tables.ld)
FIRMWARE_RECIPE := $(shell { grep '^musl' cross/sources.txt; cat $(FIRMWARE_FILES); } | sha256sum | cut -c 1-12)
FIRMWARE := $(CACHE)/firmware-$(FIRMWARE_RECIPE)-$(TOOLCHAINS)
FIRMWARE_ARCHIVES := $(CACHE)/firmware-archives
FIRMWARE_KINDS := bare tables
firmware_programs_aarch64 := busybox dnsmasq

$(FIRMWARE_ARCHIVES)/.checked-$(FIRMWARE_RECIPE): | build/.tools
	cross/fetch.sh $(@D) tests/firmware/sources.txt
	touch $@

build/firmware:
	mkdir -p $(@D) $(FIRMWARE)
	ln -sfn $(abspath $(FIRMWARE)) $@

define firmware_rules
$(FIRMWARE_KINDS:%=$(FIRMWARE)/$1/%/.built): $(FIRMWARE)/$1/%/.built: | $(call sysroot,$1)/.built \
		$(FIRMWARE_ARCHIVES)/.checked-$(FIRMWARE_RECIPE)
	$$(MAKE) -f tests/firmware/build.mk ARCH=$1 CROSS=$(call cross,$1) KIND=$$* PROGRAMS='$(firmware_programs_$1)' \
		ARCHIVES='$(CACHE)/archives $(FIRMWARE_ARCHIVES)' HEADERS=$(call sysroot,$1)/include OUT=$$(abspath $$(@D))
	touch $$@

firmware-$1: $(FIRMWARE_KINDS:%=$(FIRMWARE)/$1/%/.built) build/firmware
endef
$(foreach arch,$(ARCHS),$(eval $(call firmware_rules,$(arch))))

.PHONY: build/firmware $(ARCHS:%=firmware-%)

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

ROUTER_TOOLS := $(addprefix build/aarch64/router/,add_entropy dns_load)
$(ROUTER_TOOLS): build/aarch64/router/%: tests/firmware/%.c $(FIRMWARE)/aarch64/bare/.built
	mkdir -p $(@D)
	$(FIRMWARE)/aarch64/bare/cc $(BASE_FLAGS) -s $< -o $@

router: board-aarch64 firmware-aarch64 forwarders-aarch64 $(ROUTER_TOOLS) $(BOARDS)/aarch64-5.10/vmlinuz
test-programs: router firmware-x86_64 forwarders-x86_64

.PHONY: router $(ARCHS:%=forwarders-%)
