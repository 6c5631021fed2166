# The long proofs. The tests run a short form of each.

faults: ## Fail each of the agent's system calls and allocations in turn (about 30 minutes); ONLY=WORD picks a set-up
	scripts/deps.sh build test
	$(MAKE) fault-programs
	scripts/as-root.sh env PYTHONPATH=tests/e2e $(if $(EVERY_ALLOCATION),EVERY_ALLOCATION=1) /usr/bin/python3 -B tests/faults/sweep.py $(ONLY)

MINUTES ?= 30
soak: ## Run the agent through 30 minutes of process, cgroup and BPF churn; MINUTES=N changes that
	scripts/deps.sh build test
	$(MAKE) build/$(HOST_ARCH)/perfmote build/perfmote-collector workloads
	scripts/as-root.sh env PYTHONPATH=tests/e2e /usr/bin/python3 -B tests/faults/soak.py $(MINUTES)

# These are static and stripped, so that a run has few symbols to send.
build/faults/fail_nth: build/host/obj/tests/faults/fail_nth.o
	mkdir -p $(@D)
	gcc -static -s $^ -o $@

build/faults/perfmote: $(call program_objects,$(HOST_ARCH)) build/$(HOST_ARCH)/obj/tests/faults/marked_pool.o
	mkdir -p $(@D)
	$(call musl_link,$(HOST_ARCH),$^ $(AGENT_LINK_FLAGS) $(MARK_WRAPS) -s $(AGENT_LIBRARIES)) -o $@

MARK_WRAPS := -Wl,--wrap=heap_alloc,--wrap=heap_free
fault-programs: build/faults/fail_nth build/faults/perfmote build/$(HOST_ARCH)/perfmote build/perfmote-collector \
	build/$(HOST_ARCH)/workloads/churn
test-programs: fault-programs

.PHONY: faults soak fault-programs
