# Workloads as firmware is built: optimised, and without frame pointers. build/ARCH/unwind/PROGRAM-BUILD, where a
# build is a compiler and a way to link. The 3:1 workload's last call would otherwise become a jump.

UNWIND_FLAGS := $(BASE_FLAGS) -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -pthread
NO_TABLES := -fno-asynchronous-unwind-tables -fno-unwind-tables
UNWIND_BUILDS := gcc-pie gcc-static lld-pie lld-static
unwind_compiler = $(if $(findstring lld,$2),clang --target=$1-linux-gnu -fuse-ld=lld,$(call cross,$1)gcc -fno-ipa-icf \
	-fno-ipa-cp -fno-ipa-sra)
unwind_options = $(if $(findstring static,$1),-static,-fpie -pie) \
	$(if $(findstring signed,$1),-mbranch-protection=pac-ret+leaf) \
	$(if $(findstring bare,$1),$(NO_TABLES) -g0 -foptimize-sibling-calls) $(if $(findstring small,$1),-Os) \
	$(if $(findstring debug,$1),$(NO_TABLES) -DWITH_DEBUG_FRAME) \
	$(if $(findstring frames,$1),-O0 -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer $(NO_TABLES) -g0)
go_x86_64 := amd64
go_aarch64 := arm64

# Debian's Go is 1.19. A current one comes from conda-forge; without micromamba its tests are skipped.
NEW_GO := $(CACHE)/go-1.26/bin/go
with_new_go = $(if $(wildcard $(NEW_GO))$(shell command -v micromamba),$1)
GO_BUILDS_x86_64 := go-old-exe go-old-pie $(call with_new_go,go-new-exe go-new-pie)
GO_BUILDS_aarch64 := go-old-exe $(call with_new_go,go-new-pie)
go_build = GOCACHE=$(abspath $(CACHE))/go GOARCH=$(go_$1) CGO_ENABLED=1 CC=$(call cross,$1)gcc $2 build -buildmode=$* -o $@ $<

$(NEW_GO):
	micromamba create --quiet --yes --prefix $(abspath $(CACHE))/go-1.26 --override-channels --channel conda-forge go-nocgo=1.26

define unwind_rules
build/$1/unwind/split-%: tests/workloads/split.c tests/workloads/spin.h
	mkdir -p $$(@D)
	$$(call unwind_compiler,$1,$$*) $$(UNWIND_FLAGS) $$(call unwind_options,$$*) $$< -o $$@

build/$1/unwind/scenes-%: tests/unwind/scenes.c tests/workloads/spin.h
	mkdir -p $$(@D)
	$$(call unwind_compiler,$1,$$*) $$(UNWIND_FLAGS) $$(call unwind_options,$$*) $$< -o $$@

build/$1/unwind/split-musl: tests/workloads/split.c tests/workloads/spin.h $(call sysroot,$1)/.built
	mkdir -p $$(@D)
	$$(call musl_cc,$1) $$(UNWIND_FLAGS) -fno-ipa-icf -c $$< -o $$@.o
	$$(call musl_link,$1,$$@.o) -o $$@
	rm $$@.o

build/$1/unwind/scenes-musl: tests/unwind/scenes.c tests/workloads/spin.h $(call sysroot,$1)/.built
	mkdir -p $$(@D)
	$$(call musl_cc,$1) $$(UNWIND_FLAGS) $$(call unwind_options,static-bare-small) -fno-ipa-icf -fno-ipa-cp -fno-ipa-sra -c $$< -o $$@.o
	$$(call musl_link,$1,$$@.o) -o $$@
	rm $$@.o

build/$1/unwind/split-go: tests/unwind/split.go
	GOCACHE=$(abspath $(CACHE))/go GOARCH=$(go_$1) CGO_ENABLED=0 go build -o $$@ $$<

build/$1/unwind/go-old-%: tests/unwind/runtime.go
	$$(call go_build,$1,go)

build/$1/unwind/go-new-%: tests/unwind/runtime.go $(NEW_GO)
	$$(call go_build,$1,$(NEW_GO))

unwind-$1: $(addprefix build/$1/unwind/,$(UNWIND_BUILDS:%=split-%) split-musl split-go split-gcc-frames \
	scenes-gcc-pie scenes-gcc-static scenes-lld-pie scenes-musl scenes-gcc-bare scenes-lld-bare-small scenes-gcc-debug \
	$(GO_BUILDS_$1))
endef
$(foreach arch,$(WIDE_ARCHS),$(eval $(call unwind_rules,$(arch))))

build/$(HOST_ARCH)/unwind/split-rust: tests/unwind/split.rs
	mkdir -p $(@D)
	/usr/bin/rustc -O $< -o $@

build/unwind-oracle: $(patsubst %.c,build/host/obj/%.o,tests/unwind/oracle.c $(call sources,agent/arch) \
		$(call sources,agent/files/rows) agent/linux/breather.c $(COMMON_SOURCES))
	gcc $^ $(filter-out $(COLLECTOR_WRAPS),$(COLLECTOR_LIBRARIES)) -o $@

unwind-$(HOST_ARCH): build/$(HOST_ARCH)/unwind/split-rust build/unwind-oracle
unwind-aarch64: build/aarch64/unwind/scenes-gcc-signed build/aarch64/unwind/scenes-bare-signed
test-programs: $(WIDE_ARCHS:%=unwind-%)

.PHONY: $(WIDE_ARCHS:%=unwind-%)

# For `make bench-unwind`: musl and SQLite by each compiler at each level, and Debian's programs for the board.
COMPILED := $(CACHE)/compiled-$(shell cat tests/unwind/builds.mk tests/unwind/sources.txt | sha256sum | cut -c 1-12)
COMPILED_BUILDS := $(foreach arch,$(WIDE_ARCHS),$(addprefix $(COMPILED)/$(arch)/,gcc-O2 gcc-Os clang-O2 clang-Os))

$(COMPILED)/sqlite/sqlite3.c: | build/.tools
	cross/fetch.sh $(COMPILED) tests/unwind/sources.txt
	mkdir -p $(@D)/source
	tar -C $(@D)/source --strip-components=1 --no-same-owner -xf $(COMPILED)/sqlite*.tar.xz
	cd $(@D) && { source/configure && MAKEFLAGS= make shell.c sqlite3.c; } >log 2>&1

$(COMPILED_BUILDS:%=%/forwarder): $(COMPILED)/%/forwarder: $(COMPILED)/sqlite/sqlite3.c | $(CACHE)/archives/.checked-$(RECIPE)
	$(MAKE) -f tests/unwind/builds.mk ARCH=$(*D) CROSS=$(call cross,$(*D)) BUILD=$(*F) OUT=$(abspath $(@D)) \
		MUSL=$(wildcard $(CACHE)/archives/musl*) SQLITE=$(abspath $(<D))

$(BOARDS)/servers-aarch64/usr:
	tests/vm/fetch.sh $(@D) bookworm arm64 servers

build/compiled: $(COMPILED_BUILDS:%=%/forwarder)
	ln -sfn $(abspath $(COMPILED)) $@

.PHONY: build/compiled
