/* Lends the CPUs' counters to a BPF program, through a perf event array with CHARGE_SLOTS keys for
 * each CPU. */
#pragma once

#include "agent/linux/bpf/cgroup_charge.h"
#include "agent/sources/counters/counting.h"

/* One more than the highest CPU's number. */
unsigned counter_map_cpus(const struct cpus *present);

/* How many of a core's groups fit, and in how many slots. */
size_t counter_map_groups(const struct core_plan *plan, size_t *slots);

/* The map keeps an event alive, so a CPU's old ones are taken out before it gets new ones. */
void counter_map_clear(int map_fd, unsigned cpu);
int counter_map_fill(int map_fd, const struct cpu_counters *cpu, struct error *error);

/* Visits each group that has been enabled, as a copy of `reading`. Its overheads, if any, are by slot. */
void counter_map_visit(const struct core_plan *plan, struct counter_reading reading,
                       const struct charge_totals *totals, reading_visitor *visit, void *context);
