# What the store's tests and benchmark need.

# The package would start a service, so its program is unpacked into the cache.
CLICKHOUSE := $(CACHE)/clickhouse-debian/clickhouse-server
$(CLICKHOUSE):
	tests/vm/fetch.sh $(@D) bookworm $(debian_$(HOST_ARCH)) clickhouse

build/bench/fleet: $(COLLECTOR_OBJECTS) $(patsubst %.c,build/host/obj/%.o,tests/bench/fleet.c tests/bench/variety.c)
	mkdir -p $(@D)
	gcc $^ $(COLLECTOR_LIBRARIES) -o $@

# The last release's own programs, for the tests of migration. Without its commit, as in a source bundle, those are skipped.
RELEASE := $(CACHE)/release-a376283
$(RELEASE)/perfmote: | build/$(HOST_ARCH)/perfmote
	git cat-file -e a376283 2>/dev/null || exit 0; \
	rm -rf build/release && mkdir -p build/release $(@D) && git archive a376283 | tar -x -C build/release && \
	$(MAKE) -C build/release CACHE=$(CACHE) build/perfmote-collector build/$(HOST_ARCH)/perfmote && \
	cp build/release/build/perfmote-collector build/release/build/$(HOST_ARCH)/perfmote $(@D) && rm -rf build/release

test-programs: $(CLICKHOUSE) build/bench/fleet $(RELEASE)/perfmote

CHDB_VERSION := 3.4.0
CHDB := $(CACHE)/chdb-$(CHDB_VERSION)
$(CHDB)/node_modules/chdb/package.json:
	mkdir -p $(CHDB)
	npm install --prefix $(CHDB) --no-audit --no-fund --ignore-scripts chdb@$(CHDB_VERSION)

test-current-clickhouse: ## Run the store's contract on a current ClickHouse, from npm's chdb (a 550 MB download)
	scripts/deps.sh build test
	$(MAKE) all workloads build/bench/fleet build/oracle/clock.so $(RELEASE)/perfmote $(CHDB)/node_modules/chdb/package.json
	scripts/as-root.sh env CACHE=$(CACHE) CHDB=$(CHDB) /usr/bin/python3 -B -m pytest -p no:cacheprovider -q \
		tests/e2e/test_store_contract.py tests/e2e/test_true_answers.py tests/e2e/test_migration.py -k clickhouse
	CACHE=$(CACHE) CHDB=$(CHDB) /usr/bin/python3 -B -m pytest -p no:cacheprovider -q tests/oracle -k clickhouse

.PHONY: test-current-clickhouse
