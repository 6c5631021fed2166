# The only entry point. `make help` lists the targets.

WIDE_ARCHS := x86_64 aarch64
ARCHS := $(WIDE_ARCHS) armv7
HOST_ARCH := $(shell uname -m)
# Source archives and sysroots. They outlive `make clean`.
CACHE ?= $(CURDIR)/.cache
JOBS := $(shell nproc)
# Compilers record $PWD, which may lead here through a link.
export PWD := $(CURDIR)

MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(JOBS))
.DELETE_ON_ERROR:
$(V).SILENT:

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
BASE_FLAGS := -std=gnu11 -D_GNU_SOURCE -I. -Ibuild/generated -g -ffile-prefix-map=$(CURDIR)=. $(WARNINGS)

sources = $(sort $(wildcard $1/*.c $1/*/*.c $1/*/*/*.c))
WIRE := build/generated/proto/perfmote.pb-c
PPROF := build/generated/collector/export/pprof.pb-c
COMMON_SOURCES := $(call sources,common) $(WIRE).c

.SECONDARY: $(WIRE).c $(PPROF).c

all: $(ARCHS:%=build/%/perfmote) build/perfmote-collector ## The agent for each architecture, and the collector

help: ## This list
	sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 25
	echo "V=1 shows the commands. SOURCE_ARCHIVES=FOLDER stands in for the download of the agent's libraries."

clean: ## Remove what was built, but for the cached sysroots
	rm -rf build compile_commands.json

# Everything that is built waits for this, so a missing tool is named before a compiler fails over it.
build/.tools: scripts/packages.txt
	scripts/deps.sh --check build
	mkdir -p $(@D) && touch $@

build/generated/%.pb-c.c build/generated/%.pb-c.h: %.proto | build/.tools
	mkdir -p build/generated
	protoc-c --c_out=build/generated $<

# The rest use what these define.
FIRST_PARTS := make/agent.mk make/collector.mk make/checks.mk make/boards.mk make/page.mk
include $(FIRST_PARTS) $(filter-out $(FIRST_PARTS),$(sort $(wildcard make/*.mk)))
-include $(shell find build -name '*.d' -type f 2>/dev/null)

.PHONY: all help clean
