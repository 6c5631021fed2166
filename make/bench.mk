# The benchmark, and the floor that it measures the agent against.

# $(call bench_needs,WORDS,WHAT): WHAT if ONLY is empty or has one of the words, so that one part starts quickly.
bench_needs = $(if $(ONLY),$(if $(filter $1,$(ONLY)),$2),$2)
UNWIND_BENCH_NEEDS = unwind-$(HOST_ARCH) $(NGINX) build/compiled board-aarch64 $(BOARDS)/aarch64-6.1/vmlinuz \
	$(BOARDS)/servers-aarch64/usr $(BOARDS)/perf-aarch64/perf
RUN_BENCH := scripts/as-root.sh env CACHE=$(CACHE) \
	$(foreach name,BENCH_SCALE STORE_BENCH_DEVICES STORE_BENCH_BUSY STORE_BENCH_CLICKHOUSE,$(name)=$($(name))) /usr/bin/python3 -B

bench: ## Measure the agent beside perf and bpftrace, and the collector; ONLY=WORD picks a part, and ONLY=agent the footprint
	scripts/deps.sh build test bench $(call bench_needs,agent board icount router traffic unwind tables_hidden_arm64,boards)
	$(MAKE) all workloads build/bench/floor $(call bench_needs,store,build/bench/fleet) \
		$(call bench_needs,agent board,board-aarch64 $(BOARDS)/aarch64-6.1/vmlinuz) \
		$(call bench_needs,agent icount,board-aarch64 $(BOARDS)/aarch64-5.10/vmlinuz $(BOARDS)/perf-aarch64/perf) \
		$(call bench_needs,router traffic,router) \
		$(call bench_needs,unwind chain tables_hidden tables_hidden_arm64 every_instruction,$(UNWIND_BENCH_NEEDS))
	$(RUN_BENCH) tests/bench/bench.py $(ONLY)

bench-unwind: ## Judge stacks, with their tables and without, against an independent walk; ONLY=WORD picks a part
	scripts/deps.sh build test bench boards
	$(MAKE) all $(UNWIND_BENCH_NEEDS)
	$(RUN_BENCH) tests/bench/unwind.py $(ONLY)

# It takes its events from the agent's own code, so that they stay the same.
build/bench/floor: build/$(HOST_ARCH)/obj/tests/bench/floor.o $(call agent_objects,$(HOST_ARCH))
	mkdir -p $(@D)
	$(call musl_link,$(HOST_ARCH),$^ -s $(AGENT_LIBRARIES)) -o $@

test-programs: build/bench/floor

.PHONY: bench bench-unwind
