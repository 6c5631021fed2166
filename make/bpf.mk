# The agent's meter for BPF programs, and the programs that the tests and the demo profile.

build/generated/run_meter.bpf.o: agent/linux/bpf/cgroup_charge.h
build/generated/run_meter.bpf.o build/generated/cgroup_charge.bpf.o: agent/linux/bpf/map.h
$(foreach flavour,$(ARCHS) sanitize fuzz,build/$(flavour)/obj/agent/sources/counters/run_meters.o): build/generated/run_meter.bpf.o

build/generated/filter.bpf.o: tests/bpf/filter.bpf.c agent/linux/bpf/map.h $(HOST_SYSROOT)/.built
	mkdir -p $(@D)
	clang $(BPF_FLAGS) -c $< -o $@

define bpf_lab_rules
build/$1/obj/tests/bpf/bpf_lab.o: build/generated/filter.bpf.o
build/$1/bpf_lab: build/$1/obj/tests/bpf/bpf_lab.o
	$$(call musl_link,$1,$$^ -s -lbpf -lelf -lz) -o $$@
board-$1: build/$1/bpf_lab
endef
$(foreach arch,$(ARCHS),$(eval $(call bpf_lab_rules,$(arch))))

workloads: build/$(HOST_ARCH)/bpf_lab
