# Installing, and the tarballs and Debian packages. packaging/install.sh says where each file goes.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*PERFMOTE_VERSION "\(.*\)"/\1/p' common/base.h)
# The date of every file in a tarball or a package.
dated = SOURCE_DATE_EPOCH=$(or $(SOURCE_DATE_EPOCH),$(shell git log -1 --format=%ct 2>/dev/null),$(shell stat -c %Y Makefile))

SHELL_FILES += $(wildcard board/*.sh packaging/*.sh packaging/debian/*.sh)

SHIPPED := build/package
AGENT_FILES := $(SHIPPED)/perfmote.1 $(SHIPPED)/perfmote.licences $(wildcard board/*.*)
COLLECTOR_FILES := $(addprefix $(SHIPPED)/perfmote-collector,.1 .licences) $(wildcard packaging/perfmote-collector.*)
DEB_RECIPE := packaging/deb.sh packaging/install.sh $(wildcard packaging/debian/*)
DIST := build/dist
AGENT_TARBALLS := $(ARCHS:%=$(DIST)/perfmote-$(VERSION)-%.tar.gz)
agent_deb = $(DIST)/perfmote_$(VERSION)_$(debian_$1).deb
COLLECTOR_DEB := $(DIST)/perfmote-collector_$(VERSION)_$(debian_$(HOST_ARCH)).deb
SOURCE_BUNDLE := $(DIST)/perfmote-$(VERSION)-source.tar.gz
DIST_FILES := $(AGENT_TARBALLS) $(foreach arch,$(ARCHS),$(call agent_deb,$(arch))) $(COLLECTOR_DEB) $(SOURCE_BUNDLE)
INSTALLED := build/$(HOST_ARCH)/perfmote $(SHIPPED)/perfmote-collector $(AGENT_FILES) $(COLLECTOR_FILES)

# So that `sudo make install` has nothing left to build as root.
all: $(INSTALLED)

install: $(INSTALLED) ## Install both programs for this machine; PREFIX=/usr/local, DESTDIR=FOLDER
	packaging/install.sh perfmote '$(DESTDIR)' '$(PREFIX)' build/$(HOST_ARCH)/perfmote
	packaging/install.sh perfmote-collector '$(DESTDIR)' '$(PREFIX)' $(SHIPPED)/perfmote-collector
	echo "installed in $(DESTDIR)$(PREFIX)"

uninstall: ## Remove what `make install` put there
	packaging/install.sh perfmote '$(DESTDIR)' '$(PREFIX)' --remove
	packaging/install.sh perfmote-collector '$(DESTDIR)' '$(PREFIX)' --remove

dist: ## Tarballs, Debian packages and the source bundle, in build/dist
	scripts/deps.sh build dist
	$(MAKE) $(DIST)/SHA256SUMS
	ls -1 $(DIST)/*

test-dist: ## Test the packages under systemd, a vendor's build, and a rebuild from nothing (10 minutes or more); ONLY=WORD picks a part
	scripts/deps.sh build test boards dist guest
	$(MAKE) $(DIST)/SHA256SUMS boards
	scripts/as-root.sh env CACHE=$(CACHE) /usr/bin/python3 -B -m pytest -p no:cacheprovider -rsf --tb=short \
		--durations=10 -k '$(ONLY)' tests/dist

$(SHIPPED)/perfmote-collector: build/perfmote-collector
	mkdir -p $(@D)
	strip -o $@ $<

$(SHIPPED)/perfmote.1: build/$(HOST_ARCH)/perfmote
$(SHIPPED)/perfmote-collector.1: build/perfmote-collector
$(SHIPPED)/%.1: packaging/%.man packaging/man.sh packaging/help-to-man.awk
	mkdir -p $(@D)
	packaging/man.sh $(filter build/%,$^) $< >$@

LICENCE_RECIPE := packaging/licences.sh LICENSE NOTICE cross/sources.txt
$(SHIPPED)/perfmote.licences: $(LICENCE_RECIPE) | $(CACHE)/archives/.checked-$(RECIPE)
	mkdir -p $(@D)
	$< $(CACHE)/archives agent musl >$@

$(SHIPPED)/perfmote-collector.licences: $(LICENCE_RECIPE) $(PAGE)/package-lock.json \
		| $(CACHE)/archives/.checked-$(RECIPE) $(PAGE_PACKAGES)-libraries/node_modules
	mkdir -p $(@D)
	$< $(CACHE)/archives collector $(PAGE_PACKAGES)-libraries/node_modules >$@

$(AGENT_TARBALLS): $(DIST)/perfmote-$(VERSION)-%.tar.gz: build/%/perfmote $(AGENT_FILES) packaging/tarball.sh
	printf '%s %s\n' $< perfmote $<.debug perfmote.debug $(SHIPPED)/perfmote.1 perfmote.1 \
		$(SHIPPED)/perfmote.licences licences.txt $(foreach file,$(wildcard board/*.*),$(file) $(file)) | \
		$(dated) packaging/tarball.sh $@

define deb_rules
$(call agent_deb,$1): build/$1/perfmote $(AGENT_FILES) $(DEB_RECIPE)
	$$(dated) packaging/deb.sh $$@ $$<
endef
$(foreach arch,$(ARCHS),$(eval $(call deb_rules,$(arch))))

$(COLLECTOR_DEB): $(SHIPPED)/perfmote-collector $(COLLECTOR_FILES) $(DEB_RECIPE)
	$(dated) packaging/deb.sh $@ $<

# What the LGPL asks for: this tree as it was built, and the archives of the agent's libraries.
$(SOURCE_BUNDLE): | $(CACHE)/archives/.checked-$(RECIPE)
	git ls-files --error-unmatch Makefile >/dev/null 2>&1 || \
		{ echo "The source bundle holds the files that git tracks, so run 'make dist' in a git checkout" >&2; exit 1; }
	{ git ls-files | sed 's/.*/& &/'; sed -n 's,^[^#].*/\(.*\),$(CACHE)/archives/\1 archives/\1,p' cross/sources.txt; } | \
		$(dated) packaging/tarball.sh $@

$(DIST)/SHA256SUMS: $(DIST_FILES)
	cd $(@D) && sha256sum $(^F) >$(@F)

test-programs: $(call agent_deb,$(HOST_ARCH)) $(COLLECTOR_DEB)

# These depend on the date of the commit too, and are quick to make.
.PHONY: install uninstall dist test-dist $(DIST_FILES)
