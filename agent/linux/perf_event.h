/* Opens the perf events that each CPU gets, and finds by trying which of their features this kernel has.
 *
 * Samples and sideband have a ring each. The kernel counts a ring's lost records without saying what they
 * were, so only this way is the number of lost samples exact. Records of BPF programs have a third, which
 * wakes the agent at once. */
#pragma once

#include <linux/perf_event.h>

#include "agent/linux/cpus.h"
#include "agent/linux/limitations.h"
#include "agent/linux/perf_record.h"
#include "common/error.h"

/* What to count, as the kernel takes it. */
struct event_code {
    uint32_t type;
    uint64_t config[3];
    bool exclude_user;
    bool exclude_kernel;
};

enum {

    SAMPLE_MEMBERS_MAX = 1 + SAMPLE_READS_MAX + BRANCH_SLOTS_MAX,
};

/* How one kind of core is sampled for one stream: the event that drives it, those that log with its branches,
 * and those that each sample reads. */
struct sample_group {
    struct cpus cpus;
    const char *names[SAMPLE_MEMBERS_MAX];
    struct event_code codes[SAMPLE_MEMBERS_MAX];
    size_t size;
    uint8_t reads[SAMPLE_READS_MAX]; /* positions in `codes` */
    uint8_t read_count;
    uint64_t period; /* 0 to sample by frequency */
    bool is_nominal; /* the period gives the frequency on a core that is flat out */
    unsigned frequency;
    uint16_t stream;
    bool pinned;
    struct branch_layout branches; /* its sample_type is 0 for none */
    uint32_t logging;              /* a bit for each position that logs */
};

struct perf_setup {
    struct perf_event_attr samples; /* but for what a group adds */
    struct perf_event_attr sideband;
    struct perf_event_attr audit; /* `ksymbol` is 0 if the kernel has no such records */
};

/* Settles the attributes by opening events on one CPU. An error names the permission or option that is
 * needed. */
int perf_setup_probe(struct perf_setup *setup, unsigned frequency, unsigned cpu,
                     struct limitations *limitations, struct error *error);

/* Has samples carry those user registers and that much of the stack. False, with nothing changed, if the
 * kernel refuses. */
bool perf_setup_copy_stacks(struct perf_setup *setup, uint64_t registers, uint32_t stack_bytes, unsigned cpu);

/* The attributes of a group's member. The leader's are built on `samples`. */
struct perf_event_attr perf_member_attr(const struct perf_event_attr *samples,
                                        const struct sample_group *group, size_t member);

/* For every task on one CPU; the leader may be -1. Returns a descriptor or a negative errno. */
int perf_open(const struct perf_event_attr *attr, unsigned cpu, int leader_fd);

/* From now on, perf_open means that process and its descendants in place of every task, and no event has the
 * kernel's side if this user may not. */
void perf_narrow_to(int pid);
bool perf_lacks_kernel(void);

/* The same for one thread. A CPU of -1 is any. */
int perf_open_thread(const struct perf_event_attr *attr, int tid, int cpu, int leader_fd);

/* Opens the event and closes it again. Returns 0 or a negative errno. */
int perf_try_open(const struct perf_event_attr *attr, unsigned cpu);

void perf_apply_code(struct perf_event_attr *attr, const struct event_code *code);
bool perf_is_clock(const struct event_code *code);

/* Some PMUs, virtual ones most of all, open `cycles` and then never interrupt. This burns a few to see.
 * True if it cannot be tried. */
bool perf_cycles_fire(void);

/* The clock of the core that runs the caller, or 0 if it cannot be told. */
uint64_t perf_measure_cycles_hz(void);

/* Intel's hybrid parts want the PMU's type in a generic event's config. Arm's drivers go by the CPU. */
uint64_t perf_generic_config(const char *pmu, uint32_t type, uint64_t config);

/* Puts a failure of perf_open in words, and returns it. */
int perf_explain(int result, const char *event_name, unsigned cpu, struct error *error);
