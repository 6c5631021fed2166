# Debian's perf for the ARM64 board, which records the captures that the tests replay there.

$(CACHE)/boards/perf-aarch64/perf:
	tests/vm/fetch.sh $(@D) bookworm arm64 perf

boards: $(CACHE)/boards/perf-aarch64/perf
