# 32-bit programs, as build/narrow/{root,symbols}/PROGRAM-SET-LIBC-UNWINDING. Those on glibc are linked against its shared
# library, which has tables; those on musl are static. The box gets them stripped.

NARROW_SETS := i686 arm thumb
NARROW_BUILDS := $(foreach set,$(NARROW_SETS),$(foreach libc,glibc musl,$(set)-$(libc)-bare $(set)-$(libc)-tables))
# `make test` leaves out those that need a build of musl to themselves.
QUICK_NARROW_BUILDS := $(filter-out arm-musl-% %-musl-tables,$(NARROW_BUILDS))
SHARED_FIRMWARE := $(wildcard ../shared/cases/firmware.c)

narrow_word = $(word $1,$(subst -, ,$2))
narrow_musl = $(FIRMWARE)/$(subst thumb,armv7,$(call narrow_word,1,$1))/$(call narrow_word,3,$1)
narrow_glibc_i686 := i686-linux-gnu-gcc -O2
narrow_glibc_arm := arm-linux-gnueabi-gcc -march=armv7-a -marm -O2
narrow_glibc_thumb := arm-linux-gnueabihf-gcc -mthumb -O2
narrow_bare := -fno-asynchronous-unwind-tables -fno-unwind-tables
narrow_tables := -fasynchronous-unwind-tables
narrow_cc = $(if $(findstring musl,$1),$(call narrow_musl,$1)/cc -static -fno-stack-protector,$(narrow_glibc_$(call narrow_word,1,$1))) \
	$(narrow_$(call narrow_word,3,$1)) -g -I. -D_GNU_SOURCE -fno-ipa-cp -fno-ipa-sra -fno-ipa-icf -fno-builtin-memcpy -pthread
narrow_programs = $(foreach program,forwarder narrow $(if $(SHARED_FIRMWARE),firmware),$(1:%=build/narrow/root/$(program)-%))

define narrow_rules
build/narrow/symbols/$2-$1: $3 tests/workloads/spin.h $(if $(findstring musl,$1),$(call narrow_musl,$1)/.built)
	mkdir -p $$(@D)
	$(call narrow_cc,$1) $$< -o $$@
endef
$(foreach build,$(NARROW_BUILDS),$(foreach source,tests/firmware/forwarder.c tests/firmware/narrow.c $(SHARED_FIRMWARE), \
	$(eval $(call narrow_rules,$(build),$(basename $(notdir $(source))),$(source)))))

build/narrow/root/%: build/narrow/symbols/%
	mkdir -p $(@D)
	llvm-objcopy --strip-all $< $@

test-programs: $(call narrow_programs,$(QUICK_NARROW_BUILDS))

test-narrow: ## Every 32-bit build on every Arm kernel, and the unit tests on the ARMv7 board (5 minutes)
	scripts/deps.sh build test boards
	$(MAKE) test-programs $(call narrow_programs,$(NARROW_BUILDS))
	scripts/as-root.sh env CACHE=$(CACHE) ALL_NARROW=1 /usr/bin/python3 -B -m pytest -p no:cacheprovider -rsf --tb=short \
		tests/vm/test_board_narrow.py tests/vm/test_board_armv7.py tests/e2e/test_narrow.py

.PHONY: test-narrow
