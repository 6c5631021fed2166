/* Splits the CPUs' counters by cgroup, with the BPF program in agent/bpf/programs. It adds no perf event. */
#pragma once

#include "agent/sources/counters/counter_map.h"

struct cgroup_counting {
    struct bpf_object *object; /* NULL while it is off */
    struct bpf_link *links[3];
    int counters_fd;
    int totals_fd;
    int remainders_fd;
    int flush_fd;
    uint32_t generation;
};

/* The path of a cgroup in the v2 hierarchy, or a name to stand for it. */
typedef const char *cgroup_namer(void *context, uint64_t id);

/* At most what the kernel will take for that many cgroups that run in one interval. */
size_t cgroup_counting_bytes(uint32_t cgroups, const struct cpus *present);

int cgroup_counting_start(struct cgroup_counting *cgroups, uint32_t capacity, const struct cpus *present,
                          struct error *error);
void cgroup_counting_stop(struct cgroup_counting *cgroups);

/* Hands the program a CPU's counters, which have just been opened. */
int cgroup_counting_adopt(struct cgroup_counting *cgroups, const struct counting *counting,
                          const struct cpu_counters *cpu, struct error *error);

/* Charges the tasks that are running, and begins the next interval. The CPUs of the core `pausing`, whose
 * groups are about to change, charge nothing more until they are adopted again. */
void cgroup_counting_turn(struct cgroup_counting *cgroups, const struct counting *counting, size_t pausing);

/* Visits the interval that has ended, and frees its slots. */
void cgroup_counting_report(struct cgroup_counting *cgroups, const struct counter_plan *plan,
                            cgroup_namer *name, reading_visitor *visit, void *context);
