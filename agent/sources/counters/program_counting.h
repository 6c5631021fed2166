/* Counts for the BPF programs that were asked for: runs and run time from the kernel's statistics, and events
 * from a meter.
 *
 * A program is held, so that its last runs can still be read once its owner has closed it. The kernel does
 * not say when that is. So one that has stopped running loses its meter, and is then closed and opened again
 * at each check: if it has no owner, that is its end.
 *
 * Where BPF counts as locked memory, a program that outlives its owner could leave no room for its successor.
 * Unless its loader had no limit, it is then opened only for the moment of each check, and has no meter. */
#pragma once

#include "agent/linux/bpf/details.h"
#include "agent/sources/counters/run_meters.h"

struct counted_program {
    uint32_t id;
    int fd;    /* -1 unless it is held */
    int meter; /* or -1 */
    bool may_be_held;
    bool gone;
    bool metered;
    bool refused;
    int64_t ran_ns; /* when it was last seen to have run */
    uint64_t runs;  /* the kernel's totals, at the last check and at the last report */
    uint64_t run_ns;
    uint64_t reported_runs;
    uint64_t reported_run_ns;
    struct program_identity identity;
};

struct program_capacity {
    uint32_t programs; /* 0 if none is to be counted */
    uint32_t meters;
};

struct program_counting {
    struct run_meters meters;
    const char *wanted; /* a list of names; NULL while it is off */
    struct counted_program *at;
    uint32_t count;
    struct program_capacity capacity;
    uint32_t meters_taken; /* a bit for each */
    uint32_t attachments;  /* since the last check */
    int statistics_fd;
    const int64_t *interval_ns; /* which a reload may change */
    int64_t check_ns;
    bool unmetered; /* some program has only its runs and run time counted */
    bool unheld;    /* some program may not be held */
    bool memory_is_locked;
    bool overflowed;
    bool finishing;
};

void program_counting_init(struct program_counting *programs, struct arena *arena,
                           struct program_capacity capacity);

/* Fails if the kernel keeps no statistics. Without meters it says why, and goes on. */
int program_counting_start(struct program_counting *programs, const char *wanted, const int64_t *interval_ns,
                           const struct counting *counting, const struct cpus *present, struct error *error);
void program_counting_stop(struct program_counting *programs);

/* Takes the program if it is wanted. All the runs of a new one count, and of another those from now on. */
void program_counting_consider(struct program_counting *programs, const struct program_details *details,
                               bool is_new);

/* A check is due this often. Call it after each round. */
int64_t program_counting_period_ns(const struct program_counting *programs);
void program_counting_check(struct program_counting *programs, int64_t now_ns);

/* At the end of a run: lets go of those that have no owner, while their unloads can still be recorded. */
void program_counting_finish(struct program_counting *programs);

/* Ends an interval of span_ns, and visits the programs that ran in it. `pausing` is as
 * for run_meters_turn. */
void program_counting_report(struct program_counting *programs, int64_t span_ns, size_t pausing,
                             reading_visitor *visit, void *context);
