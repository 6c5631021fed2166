/* Counts events over the runs of other BPF programs, with the fentry and fexit programs of run_meter.bpf.c,
 * and measures what that costs. A meter is room for one target. */
#pragma once

#include "agent/linux/bpf/run_meter.h"
#include "agent/sources/counters/counter_map.h"

enum {
    RUN_METERS_MAX = 32
};

struct run_meter {
    int links[2]; /* -1 while it is not attached */
};

/* What is counted in a run of a program that does nothing; negative where that has not been measured. */
struct run_overheads {
    double slots[CORES_MAX][CHARGE_SLOTS];
    double metered_ns; /* in the kernel's statistics, with a meter and without */
    double bare_ns;
};

struct run_meters {
    struct bpf_object *object; /* NULL while it is off */
    const struct counting *counting;
    int counters_fd;
    int orders_fd;
    int states_fd;
    uint32_t cpus;
    uint32_t count;
    uint32_t generation;
    struct run_meter at[RUN_METERS_MAX + 1]; /* the one after the last is on the empty program */
    struct run_overheads overheads;
};

/* At most what the kernel will take for that many. */
size_t run_meters_bytes(uint32_t count, const struct cpus *present);

/* If it fails and leaves the object, the kernel has no fentry, and `bare_ns` can still be measured. */
int run_meters_start(struct run_meters *meters, uint32_t count, const struct counting *counting,
                     const struct cpus *present, struct error *error);
void run_meters_stop(struct run_meters *meters);

/* Hands the programs a CPU's counters, which have just been opened. */
int run_meters_adopt(struct run_meters *meters, const struct cpu_counters *cpu, struct error *error);

int run_meters_attach(struct run_meters *meters, uint32_t meter, int target_fd, struct error *error);
void run_meters_detach(struct run_meters *meters, uint32_t meter);

/* Measures the overheads afresh. */
void run_meters_calibrate(struct run_meters *meters);

/* Begins the next interval. The CPUs of the core `pausing` count nothing more until they are
 * adopted again. */
void run_meters_turn(struct run_meters *meters, size_t pausing);

/* What a meter counted on a core's CPUs in the interval that has ended, which is then cleared. Returns the
 * runs. */
uint64_t run_meters_collect(struct run_meters *meters, uint32_t meter, size_t core,
                            struct charge_totals *sum);

/* Whether the kernel lets meters be attached at all. */
static inline bool run_meters_work(const struct run_meters *meters)
{
    return meters->object && meters->at[meters->count].links[0] >= 0;
}
