# What the QEMU boards boot: Debian's kernels and busybox, and the workloads, built statically.

BOARDS := $(CACHE)/boards
KERNELS := aarch64-5.10 aarch64-6.1 aarch64-6.12 x86_64-6.1 armv7-6.1
suite_of_5.10 := bullseye
suite_of_6.1 := bookworm
suite_of_6.12 := trixie
debian_aarch64 := arm64
debian_x86_64 := amd64
debian_armv7 := armhf

demo-board: ## Boot a router in QEMU, and show the stacks of its BusyBox and dnsmasq through a real collector
	scripts/deps.sh build boards
	$(MAKE) build/perfmote-collector router
	CACHE=$(CACHE) /usr/bin/python3 -B scripts/demo-board.py

$(KERNELS:%=$(BOARDS)/%/vmlinuz): $(BOARDS)/%/vmlinuz:
	tests/vm/fetch.sh $(@D) $(suite_of_$(lastword $(subst -, ,$*))) $(debian_$(firstword $(subst -, ,$*))) kernel

LARGE_PAGE_KERNEL := $(BOARDS)/aarch64-6.12-16k/vmlinuz
$(LARGE_PAGE_KERNEL):
	tests/vm/fetch.sh $(@D) trixie arm64 kernel_16k

$(ARCHS:%=$(BOARDS)/busybox-%/busybox): $(BOARDS)/busybox-%/busybox:
	tests/vm/fetch.sh $(@D) bookworm $(debian_$*) busybox

# Workloads link against musl, which keeps them small enough for a 64 MB board. On ARM64 a leaf has a frame
# only on request, and a 32-bit Arm kernel follows only APCS frames. The host's busybox carries a guest's connections to the collector.
chain_flags_aarch64 := -mno-omit-leaf-frame-pointer
chain_flags_armv7 := -marm -mapcs-frame
define board_rules
build/$1/workloads/%: tests/workloads/%.c $(wildcard tests/workloads/*.h) $(call sysroot,$1)/.built
	mkdir -p $$(@D)
	$$(call musl_cc,$1) $$(WORKLOAD_FLAGS) $(chain_flags_$1) -c $$< -o $$@.o
	$$(call musl_link,$1,$$@.o) -o $$@
	rm $$@.o

board-$1: build/$1/perfmote $(WORKLOADS:build/%=build/$1/%) $(BOARDS)/busybox-$1/busybox \
	$(BOARDS)/busybox-$(HOST_ARCH)/busybox
endef
$(foreach arch,$(ARCHS),$(eval $(call board_rules,$(arch))))

boards: $(ARCHS:%=board-%) $(KERNELS:%=$(BOARDS)/%/vmlinuz) $(LARGE_PAGE_KERNEL)
test-programs: boards

.PHONY: demo-board boards $(ARCHS:%=board-%)
