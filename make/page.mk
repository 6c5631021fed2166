# The web page, which is compiled into the collector. npm's packages go into the cache, in a folder for each
# content of the lock file: the libraries alone for a build, and the tools too for lint and the tests.

PAGE := collector/page
PAGE_PACKAGES := $(CACHE)/npm-$(firstword $(shell cksum $(PAGE)/package-lock.json))

$(PAGE_PACKAGES)-%/node_modules: | build/.tools
	scripts/npm-install.sh $(PAGE) $(@D) $(if $(filter libraries,$*),--omit=dev,--include=dev)

build/generated/page_files.c: $(PAGE)/embed.js $(PAGE)/package-lock.json $(wildcard $(PAGE)/src/*.* $(PAGE)/src/*/*.*) \
		| $(PAGE_PACKAGES)-libraries/node_modules
	mkdir -p $(@D)
	node $< $(PAGE_PACKAGES)-libraries/node_modules >$@

page-tools: | $(PAGE_PACKAGES)-tools/node_modules
	ln -sfn $(abspath $|) $(PAGE)/node_modules

lint-page: page-tools
	cd $(PAGE) && node_modules/.bin/eslint --max-warnings 0 . && node_modules/.bin/tsc --checkJs -p .

# Installing Debian's Prometheus would start a service, so the tests take the programs out of its package.
PROMETHEUS := $(CACHE)/prometheus-$(HOST_ARCH)/prometheus
$(PROMETHEUS):
	tests/vm/fetch.sh $(@D) bookworm $(debian_$(HOST_ARCH)) prometheus
test-programs: page-tools $(PROMETHEUS)

.PHONY: page-tools lint-page
