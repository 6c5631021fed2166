# Tests, the demo and lint. The targets that people type install what they need first, and
# only then start the make that builds, since the sysroots' rules look for the cross compiler.

C_FILES = $(shell find agent collector common tests -name '*.[ch]' | sort)
SHELL_FILES = .ci/run $(shell find cross scripts tests -name '*.sh' | sort)

deps: ## Install what the build, the tests and lint need (Debian 12), or name what is missing
	scripts/deps.sh build test boards lint

demo: ## Profile this machine through a real collector, and show the result
	scripts/deps.sh build
	$(MAKE) build/$(HOST_ARCH)/perfmote build/$(HOST_ARCH)/bpf_lab build/perfmote-collector build/workloads/split
	scripts/as-root.sh scripts/demo.sh

test: ## Run every test; ONLY=WORD runs those with WORD in their name
	scripts/deps.sh build test boards
	$(MAKE) test-programs
	scripts/as-root.sh env CACHE=$(CACHE) tests/run.sh $(ONLY)

lint: ## Check the order of includes; and with clang-format, clang-tidy, shellcheck, eslint and tsc
	scripts/deps.sh build test lint
	scripts/layers.sh
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck --external-sources $(SHELL_FILES)
	$(MAKE) lint-page tidy

format: ## Format the C files
	clang-format -i $(C_FILES)

# Workloads are not optimised, so that even a leaf function has a frame.
WORKLOAD_FLAGS := $(BASE_FLAGS) -O0 -pthread
WORKLOADS := $(patsubst tests/workloads/%.c,build/workloads/%,$(wildcard tests/workloads/*.c))
workloads: $(WORKLOADS)
build/workloads/%: tests/workloads/%.c $(wildcard tests/workloads/*.h) | build/.tools
	mkdir -p $(@D)
	gcc $(WORKLOAD_FLAGS) $< -o $@

# Unit tests run against musl on each architecture, and against glibc under ASan and UBSan.
UNIT_TESTS := $(basename $(notdir $(wildcard tests/unit/test_*.c)))
COLLECTOR_TESTS := $(basename $(notdir $(wildcard tests/unit/collector/test_*.c)))

define unit_rules
$(UNIT_TESTS:%=build/$1/unit/%): build/$1/unit/%: build/$1/obj/tests/unit/%.o $(call agent_objects,$1)
	mkdir -p $$(@D)
	$$(call musl_link,$1,$$^ $(AGENT_LIBRARIES) -lcmocka) -o $$@
endef
$(foreach arch,$(ARCHS),$(eval $(call unit_rules,$(arch))))

SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
# Only inih comes from the sysroot here, since Debian builds it with other options.
HOST_FLAGS := $(BASE_FLAGS) -idirafter $(HOST_SYSROOT)/include
sanitized = $(patsubst %.c,build/sanitize/obj/%.o,$1 $(COMMON_SOURCES))
SANITIZED_AGENT := $(call sanitized,$(AGENT_SOURCES))
SANITIZED_COLLECTOR := $(call sanitized,$(COLLECTOR_SOURCES))
link_sanitized = mkdir -p $(@D) && gcc $(SANITIZE) -no-pie $^ $1 -o $@
SANITIZED_AGENT_LIBRARIES := $(filter-out -linih,$(AGENT_LIBRARIES)) $(HOST_SYSROOT)/lib/libinih.a

build/sanitize/obj/%.o: %.c $(HOST_SYSROOT)/.built | $(WIRE).h $(PPROF).h
	mkdir -p $(@D)
	gcc $(HOST_FLAGS) -O1 $(SANITIZE) -Wno-format-truncation -MMD -MP -c $< -o $@

$(UNIT_TESTS:%=build/sanitize/unit/%): build/sanitize/unit/%: build/sanitize/obj/tests/unit/%.o $(SANITIZED_AGENT)
	$(call link_sanitized,$(SANITIZED_AGENT_LIBRARIES) -lcmocka)

$(COLLECTOR_TESTS:%=build/sanitize/unit/%): build/sanitize/unit/%: build/sanitize/obj/tests/unit/collector/%.o \
		$(SANITIZED_COLLECTOR)
	$(call link_sanitized,$(COLLECTOR_LIBRARIES) -lcmocka)

build/sanitize/perfmote: build/sanitize/obj/agent/cli/main.o $(SANITIZED_AGENT)
	$(call link_sanitized,$(SANITIZED_AGENT_LIBRARIES))

build/sanitize/perfmote-collector: build/sanitize/obj/collector/cli/main.o $(SANITIZED_COLLECTOR)
	$(call link_sanitized,$(COLLECTOR_LIBRARIES))

sanitize: build/sanitize/perfmote build/sanitize/perfmote-collector ## Both programs under ASan and UBSan, in build/sanitize

test-programs: all workloads sanitize $(COLLECTOR_TESTS:%=build/sanitize/unit/%) \
	$(foreach flavour,$(ARCHS) sanitize,$(UNIT_TESTS:%=build/$(flavour)/unit/%))

HEADERS = $(filter %.h,$(C_FILES))
tidy: $(patsubst %.c,build/tidy/%.ok,$(filter %.c,$(C_FILES)))
build/tidy/%.ok: %.c $(HEADERS) .clang-tidy | $(HOST_SYSROOT)/.built $(WIRE).h $(PPROF).h
	clang-tidy --quiet $< -- $(if $(filter %.bpf.c,$<),$(BPF_FLAGS),$(HOST_FLAGS)) 2>/dev/null
	mkdir -p $(@D) && touch $@

compile_commands.json: $(C_FILES) | $(HOST_SYSROOT)/.built $(WIRE).h $(PPROF).h
	for file in $(filter %.c,$(C_FILES)); do \
		printf '{"directory": "%s", "file": "%s", "command": "gcc %s -c %s"},\n' '$(CURDIR)' $$file '$(HOST_FLAGS)' $$file; \
	done | sed '1s/^/[/; $$s/,$$/]/' >$@

editor: compile_commands.json ## Write compile_commands.json for clangd

.PHONY: deps demo test lint format workloads sanitize test-programs tidy editor
