# What proves delivery and the stores: the simulator, the oracle, the long form of the test that kills real processes, and the fuzzer.

SIM_SOURCES := $(wildcard tests/sim/*.c)
SIM_FAKES = $(shell sed -n 's/^DEFINE_FAKE.[^,]*, \([a-z_]*\),.*/-Wl,--wrap=\1/p' $(SIM_SOURCES))

sim: ## Put delivery through 10,000 seeds of faults, and both stores through 2,000 of the oracle's fleets; SEED=N shows one
	scripts/deps.sh build test
	$(MAKE) build/sanitize/sim build/perfmote-collector build/oracle/clock.so $(CLICKHOUSE)
	build/sanitize/sim $(if $(SEED),1 $(SEED),10000)
	CACHE=$(CACHE) ORACLE_SEEDS=$(if $(SEED),$(SEED):$$(($(SEED) + 1)),0:2000) /usr/bin/python3 -B -m pytest \
		-p no:cacheprovider -q --tb=short tests/oracle

build/oracle/clock.so: tests/oracle/clock.c
	mkdir -p $(@D)
	gcc -O2 -Wall -Wextra -Werror -shared -fPIC $< -o $@

kills: ## Kill real agents and collectors 100 times, across partitions, and look for lost batches
	scripts/deps.sh build test
	$(MAKE) build/$(HOST_ARCH)/perfmote build/perfmote-collector workloads
	scripts/as-root.sh env KILLS=100 /usr/bin/python3 -B -m pytest -p no:cacheprovider -qs tests/e2e/test_kills.py

build/sanitize/sim: $(call sanitized,$(SIM_SOURCES)) $(SANITIZED_AGENT) $(SANITIZED_COLLECTOR)
	$(call link_sanitized,$(SIM_FAKES) $(SANITIZED_AGENT_LIBRARIES) $(COLLECTOR_LIBRARIES))

FUZZ_LINK_spool := -Wl,--wrap=fsync,--wrap=fdatasync

test-programs: build/sanitize/sim build/oracle/clock.so

.PHONY: sim kills
