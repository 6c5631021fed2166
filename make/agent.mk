# The static agent, and the musl sysroot that it is built against, for each architecture.

POOL_SOURCE := agent/linux/library_pool.c
AGENT_SOURCES := $(filter-out agent/cli/main.c $(POOL_SOURCE),$(call sources,agent))
# Whatever links mbedTLS needs the wrap, which is in agent/courier/certificate.c.
AGENT_LIBRARIES := -lbpf -lelf -lz -lzstd -lprotobuf-c -lmbedtls -Xlinker --wrap=mbedtls_x509_crt_parse_der -linih
CODE_PARTS := agent/linux/code_parts.ld
# The libraries can reach these, but never as the agent uses them: skeletons, CO-RE, USDT, Kconfig, and zstd's long matches.
UNREACHED := $(addprefix bpf_gen__,finish init load_btf map_create map_freeze map_update_elem populate_outer_map prog_load \
	record_attach_target record_extern record_relo_core) $(addprefix bpf_core_,calc_relo_insn format_spec parse_spec patch_insn) \
	__bpf_core_types_are_compat btf_relocate usdt_manager_new usdt_manager_attach_usdt zip_archive_open zip_archive_find_entry \
	$(addprefix ZSTD_ldm_,fillHashTable generateSequences blockCompress) gzopen gzgets gzclose
AGENT_LINK_FLAGS := $(foreach function,malloc calloc realloc free socket,-Wl,--wrap=$(function)) -Wl,-T,$(CODE_PARTS) \
	$(foreach function,$(UNREACHED),-Wl,--wrap=$(function),--defsym=__wrap_$(function)=abort)

cross = $(or $(cross_$1),$(if $(filter $1,$(HOST_ARCH)),,$1-linux-gnu-))
compiler = $(or $(compiler_$1),$(call cross,$1)gcc)
# Some routers' cores have no FPU. This toolchain's libgcc does without one too.
cross_armv7 := arm-linux-gnueabi-
compiler_armv7 := $(cross_armv7)gcc -march=armv7-a -mthumb -mfloat-abi=soft

# A sysroot's folder is named after its recipe, and after the versions of the compilers and of the kernel's headers, which
# it copies. So a change to cross/ builds a new one, and so does an upgrade of those.
RECIPE := $(shell cat cross/sources.txt cross/sysroot.mk $(sort $(wildcard cross/*.h)) | sha256sum | cut -c 1-12)
TOOLCHAINS := $(shell for gcc in $(foreach arch,$(ARCHS),$(call compiler,$(arch))); do $$gcc --version | head -n 1; \
	$$gcc -E -dM -include linux/version.h -x c /dev/null | grep LINUX_VERSION; done 2>/dev/null | sha256sum | cut -c 1-8)
sysroot = $(or $(sysroot_$1),$(CACHE)/sysroot-$1-$(RECIPE)-$(TOOLCHAINS))
library_cc = $(call compiler,$1) -fno-pie -isystem $(call sysroot,$1)/include -isystem $(call sysroot,$1)/include/tls
musl_cc = $(call library_cc,$1) -nostdinc -isystem $(shell $(call compiler,$1) -print-file-name=include)
library_link = $(call compiler,$1) -static -no-pie -Wl,--gc-sections,--build-id,-z,noexecstack,-z,norelro \
	-L$(call sysroot,$1)/lib
# $(call musl_link,ARCH,OBJECTS AND LIBRARIES)
musl_link = $(call library_link,$1) -nostdlib $(addprefix $(call sysroot,$1)/lib/,crt1.o crti.o) $2 \
	-Wl,--start-group $(call sysroot,$1)/lib/libc.a -lgcc -Wl,--end-group $(call sysroot,$1)/lib/crtn.o
agent_objects = $(patsubst %.c,build/$1/obj/%.o,$(AGENT_SOURCES) $(COMMON_SOURCES))

$(CACHE)/archives/.checked-$(RECIPE): | build/.tools
	cross/fetch.sh $(@D)
	touch $@

$(foreach arch,$(ARCHS),$(call sysroot,$(arch))/.built): $(call sysroot,%)/.built: | $(CACHE)/archives/.checked-$(RECIPE)
	$(MAKE) -f cross/sysroot.mk ARCH=$* CROSS=$(call cross,$*) ARCHIVES=$(CACHE)/archives SYSROOT=$(@D) \
		GCC='$(call compiler,$*)' LIBC=musl PATCHES=
	touch $@

# What the agent embeds: the tables of cores, and its BPF object, which is the same for every architecture.
HOST_SYSROOT := $(call sysroot,$(HOST_ARCH))
BPF_FLAGS := -target bpf -O2 -g -I. -nostdlibinc -isystem $(HOST_SYSROOT)/include -ffile-prefix-map=$(CURDIR)=. \
	-ffile-prefix-map=$(HOST_SYSROOT)=sysroot -Wall -Wextra -Werror

build/generated/cores.ini: $(sort $(wildcard board/cores/*.ini))
	mkdir -p $(@D)
	cat $^ >$@

build/generated/%.bpf.o: agent/linux/bpf/programs/%.bpf.c agent/linux/bpf/%.h $(HOST_SYSROOT)/.built
	mkdir -p $(@D)
	clang $(BPF_FLAGS) -c $< -o $@
	llvm-strip --strip-debug $@

# Programs that are loaded without libbpf are only their instructions, of the set that every kernel has.
build/generated/%.bpf.bin: agent/linux/bpf/programs/%.bpf.c agent/linux/bpf/%.h agent/linux/bpf/blank.h $(HOST_SYSROOT)/.built
	mkdir -p $(@D)
	clang $(BPF_FLAGS) -mcpu=v1 -c $< -o $@.o
	llvm-objcopy --dump-section .text=$@ $@.o

$(foreach flavour,$(ARCHS) sanitize fuzz,build/$(flavour)/obj/agent/sources/network/drop_trace.o): build/generated/count_drops.bpf.bin
$(foreach flavour,$(ARCHS) sanitize,build/$(flavour)/obj/agent/sources/counters/catalogue.o): build/generated/cores.ini
$(foreach flavour,$(ARCHS) sanitize,build/$(flavour)/obj/agent/sources/counters/cgroup_counting.o): build/generated/cgroup_charge.bpf.o

# What a sample passes through is compiled for speed, and everything else for size.
HOT_SOURCES := $(addprefix agent/,pipeline/pipeline.c pipeline/decode/% pipeline/attribute/% pipeline/unwind/% pipeline/aggregate/% \
	pipeline/encode/%_columns.c pipeline/encode/column_writer.c pipeline/encode/sealer.c linux/ring.c sources/samples/ring_merge.c \
	replay/sorter.c replay/event_list.c replay/feed.c replay/input.c replay/recorded_box.c box/live_box.c arch/aarch64.c \
	files/rows/table_reader.c files/rows/code_reader.c files/rows/code_search.c files/rows/frame_state.c) common/intern.c common/lru.c
AGENT_FLAGS := -fstack-protector-strong -ffunction-sections -fdata-sections -fno-omit-frame-pointer \
	-fno-asynchronous-unwind-tables -fno-unwind-tables
# The build id covers the debug information, so that must not say where the sysroot was. gcc takes the last map that fits.
agent_flags = $(BASE_FLAGS) -ffile-prefix-map=$(call sysroot,$1)=sysroot $(if $(filter $(HOT_SOURCES),$<),-O2,-Os) $(AGENT_FLAGS) \
	$(if $(filter $(addprefix agent/arch/,$(foreign_$(or $(arch_$1),$1))),$<),-Os -fno-function-sections)
# The decoders that only a replay needs. code_parts.ld knows them by their having one section.
foreign_x86_64 := aarch64.c arm.c arm_common.c thumb.c
foreign_aarch64 := x86.c
foreign_armv7 := x86.c
program_objects = $(call agent_objects,$1) build/$1/obj/agent/cli/main.o build/$1/obj/$(POOL_SOURCE:.c=.o)

define agent_rules
build/$1/obj/%.o: %.c $(call sysroot,$1)/.built | $(WIRE).h
	mkdir -p $$(@D)
	$$(call musl_cc,$1) $$(call agent_flags,$1) -MMD -MP -c $$< -o $$@

build/$1/perfmote.debug: $(call program_objects,$1) $(CODE_PARTS)
	$$(call musl_link,$1,$$(filter %.o,$$^) $$(AGENT_LINK_FLAGS) $(AGENT_LIBRARIES)) -o $$@

build/$1/perfmote: build/$1/perfmote.debug
	$(call cross,$1)strip -o $$@ $$<
	echo "built $$@"
endef
$(foreach arch,$(ARCHS),$(eval $(call agent_rules,$(arch))))
