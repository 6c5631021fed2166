# What proves the spool: the simulator, the long form of the test that kills real processes, and the fuzzer.

SIM_SOURCES := $(wildcard tests/sim/*.c)
SIM_FAKES = $(shell sed -n 's/^DEFINE_FAKE.[^,]*, \([a-z_]*\),.*/-Wl,--wrap=\1/p' $(SIM_SOURCES))

sim: ## Put the courier, the spool and ingest through 10,000 seeds of faults; SEED=N shows one
	scripts/deps.sh build test
	$(MAKE) build/sanitize/sim
	build/sanitize/sim $(if $(SEED),1 $(SEED),10000)

kills: ## Kill real agents and collectors 100 times, across partitions, and look for lost batches
	scripts/deps.sh build test
	$(MAKE) build/$(HOST_ARCH)/perfmote build/perfmote-collector workloads
	scripts/as-root.sh env KILLS=100 /usr/bin/python3 -B -m pytest -p no:cacheprovider -qs tests/e2e/test_kills.py

build/sanitize/sim: $(call sanitized,$(SIM_SOURCES)) $(SANITIZED_AGENT) $(SANITIZED_COLLECTOR)
	$(call link_sanitized,$(SIM_FAKES) $(SANITIZED_AGENT_LIBRARIES) $(COLLECTOR_LIBRARIES))

FUZZ_LINK_spool := -Wl,--wrap=fsync,--wrap=fdatasync

test-programs: build/sanitize/sim

.PHONY: sim kills
