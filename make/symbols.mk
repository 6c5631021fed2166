# Where Go keeps its table of functions changes between releases, and Debian's Go is old. A current one comes from
# conda-forge. Without micromamba, the tests that need it are skipped.

CURRENT_GO := $(CACHE)/go-current/bin/go

$(CURRENT_GO):
	micromamba create --yes --quiet --prefix $(CACHE)/go-current --override-channels --channel conda-forge go-nocgo=1.26 >/dev/null

test-programs: $(if $(shell command -v micromamba),$(CURRENT_GO))
