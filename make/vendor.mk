# The agent alone, with the caller's toolchain: CROSS_COMPILE or CC, and SYSROOT, CFLAGS, LDFLAGS, LIBC and PATCHES.

VENDOR := build/vendor
LIBC := musl
sysroot_vendor := $(CURDIR)/$(VENDOR)/sysroot
compiler_vendor = $(strip $(if $(filter default,$(origin CC)),$(CROSS_COMPILE)gcc,$(CC)) $(SYSROOT:%=--sysroot=%) $(CFLAGS))
toolchain_cc = $(call library_cc,$1)
toolchain_link = $(call library_link,$1) $2 -pthread

# Its sysroot lends the BPF programs their headers, and its own check of tools stands in for the whole one.
agent: ## The agent alone, in build/vendor, with your toolchain: CROSS_COMPILE=PREFIX SYSROOT=FOLDER
	scripts/deps.sh --check agent
	mkdir -p $(VENDOR)
	SYSROOT='$(SYSROOT)' PATCHES='$(PATCHES)' cross/toolchain.sh '$(CROSS_COMPILE)' '$(LIBC)' $(compiler_vendor) >$(VENDOR)/toolchain.new
	echo 'recipe $(RECIPE)' >>$(VENDOR)/toolchain.new
	cmp -s $(VENDOR)/toolchain.new $(VENDOR)/toolchain || cp $(VENDOR)/toolchain.new $(VENDOR)/toolchain
	rm $(VENDOR)/toolchain.new
	$(MAKE) --assume-old=build/.tools HOST_SYSROOT=$(sysroot_vendor) $(VENDOR)/perfmote $(VENDOR)/licences.txt

arch_vendor = $(shell sed -n 's/^architecture //p' $(VENDOR)/toolchain)

$(sysroot_vendor)/.built: $(VENDOR)/toolchain | $(CACHE)/archives/.checked-$(RECIPE)
	$(MAKE) -f cross/sysroot.mk ARCH=$(arch_vendor) CROSS=$(CROSS_COMPILE) ARCHIVES=$(CACHE)/archives SYSROOT=$(@D) \
		GCC='$(compiler_vendor)' LIBC=$(LIBC) PATCHES=$(abspath $(PATCHES))
	touch $@

# Another compiler has other warnings, and they should not stop a firmware build.
$(VENDOR)/obj/%.o: %.c $(sysroot_vendor)/.built | $(WIRE).h
	mkdir -p $(@D)
	$(call $(LIBC)_cc,vendor) $(call agent_flags,vendor) -Wno-error -MMD -MP -c $< -o $@

$(filter $(VENDOR)/obj/agent/%,$(call program_objects,vendor)): build/generated/cores.ini \
	$(patsubst agent/linux/bpf/programs/%.c,build/generated/%.o,$(wildcard agent/linux/bpf/programs/*.bpf.c))

$(VENDOR)/perfmote.debug: $(call program_objects,vendor) $(CODE_PARTS)
	$(call $(LIBC)_link,vendor,$(LDFLAGS) $(filter %.o,$^) $(AGENT_LINK_FLAGS) $(AGENT_LIBRARIES)) -o $@

$(VENDOR)/perfmote: $(VENDOR)/perfmote.debug
	$(CROSS_COMPILE)strip -o $@ $<
	echo "built $@ for $(arch_vendor)"

$(VENDOR)/licences.txt: $(VENDOR)/toolchain packaging/licences.sh LICENSE NOTICE | $(CACHE)/archives/.checked-$(RECIPE)
	packaging/licences.sh $(CACHE)/archives agent $(LIBC) >$@

.PHONY: agent
