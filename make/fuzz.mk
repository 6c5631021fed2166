# Each tests/fuzz/NAME.c is a libFuzzer target under ASan and UBSan. FUZZ_LINK_NAME adds to its link line.

FUZZERS := $(patsubst tests/fuzz/%.c,build/fuzz/%,$(wildcard tests/fuzz/*.c))
FUZZ_OBJECTS = $(patsubst %.c,build/fuzz/obj/%.o,$(sort $(AGENT_SOURCES) $(COLLECTOR_SOURCES)) $(COMMON_SOURCES))

fuzz: ## Run each fuzzer for its stated time (5 minutes or more); ONLY=WORD runs those with WORD in their name
	scripts/deps.sh build test
	$(MAKE) fuzzers build/$(HOST_ARCH)/perfmote workloads
	scripts/as-root.sh tests/fuzz/run.sh long $(ONLY)

build/fuzz/obj/%.o: %.c $(HOST_SYSROOT)/.built | $(WIRE).h $(PPROF).h
	mkdir -p $(@D)
	clang $(HOST_FLAGS) -O1 -gline-tables-only $(SANITIZE) -fsanitize=fuzzer-no-link -w -MMD -MP -c $< -o $@

build/fuzz/obj/agent/sources/counters/catalogue.o: build/generated/cores.ini
build/fuzz/obj/agent/sources/counters/cgroup_counting.o: build/generated/cgroup_charge.bpf.o

# From an archive, a target may replace a whole unit with a fake of its own.
build/fuzz/product.a: $(FUZZ_OBJECTS)
	rm -f $@
	ar qcsT $@ $^

$(FUZZERS): build/fuzz/%: build/fuzz/obj/tests/fuzz/%.o build/fuzz/product.a
	clang $(SANITIZE) -fsanitize=fuzzer -no-pie $^ $(FUZZ_LINK_$*) $(SANITIZED_AGENT_LIBRARIES) $(COLLECTOR_LIBRARIES) -o $@

FUZZ_LINK_batch := -Wl,--wrap=arena_take
FUZZ_LINK_procfs := -Wl,--wrap=open

fuzzers: $(FUZZERS)
test-programs: fuzzers

.PHONY: fuzz fuzzers
