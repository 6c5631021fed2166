# What the store's tests and benchmark need.

# The package would start a service, so its program is unpacked into the cache.
CLICKHOUSE := $(CACHE)/clickhouse-debian/clickhouse-server
$(CLICKHOUSE):
	tests/vm/fetch.sh $(@D) bookworm $(debian_$(HOST_ARCH)) clickhouse

build/bench/fleet: $(COLLECTOR_OBJECTS) $(patsubst %.c,build/host/obj/%.o,tests/bench/fleet.c tests/bench/variety.c)
	mkdir -p $(@D)
	gcc $^ $(COLLECTOR_LIBRARIES) -o $@

test-programs: $(CLICKHOUSE) build/bench/fleet

CHDB_VERSION := 3.4.0
CHDB := $(CACHE)/chdb-$(CHDB_VERSION)
$(CHDB)/node_modules/chdb/package.json:
	mkdir -p $(CHDB)
	npm install --prefix $(CHDB) --no-audit --no-fund --ignore-scripts chdb@$(CHDB_VERSION)

test-current-clickhouse: ## Run the store's contract on a current ClickHouse, from npm's chdb (a 550 MB download)
	scripts/deps.sh build test
	$(MAKE) all workloads build/bench/fleet $(CHDB)/node_modules/chdb/package.json
	scripts/as-root.sh env CACHE=$(CACHE) CHDB=$(CHDB) /usr/bin/python3 -B -m pytest -p no:cacheprovider -q \
		tests/e2e/test_store_contract.py -k clickhouse

.PHONY: test-current-clickhouse
