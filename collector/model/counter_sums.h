/* Adds up one device's counter readings into the lines that a query asks for. */
#pragma once

#include "collector/model/coverage.h"
#include "collector/model/metric_rule.h"

/* Which readings are wanted, and which of them share a line. */
struct counter_choice {
    int64_t step_ns;
    bool by_interval; /* without a step; otherwise all time is one */
    int scope;        /* a WIRE_SCOPE, or -1 for all */
    int64_t cpu;      /* -1 for all */
    bool per_cpu;
    const char *program; /* these may be NULL */
    const char *cgroup;
};

/* Of a batch, or of its run's part of its step. */
struct counted_time {
    int64_t run; /* from 1 */
    struct extent extent;
    int64_t step_covered_ns; /* 0 without steps */
};

/* The key of a line. It has no padding. */
struct counter_line {
    int64_t run; /* 0 for a step, which `interval` then numbers; both are 0 for totals over the range */
    uint64_t interval;
    int64_t cpu; /* -1 for all */
    uint32_t scope;
    uint32_t subject; /* a number in `texts` */
    uint32_t tag;     /* the same, in hex, and so is the next; "" but for a program */
    uint32_t table;
    uint32_t pmu; /* the same; 0 for an event */
    uint32_t is_metric;
    uint64_t what; /* an event's name in `texts`, or a metric's number in `rules` */
};

struct counter_sum {
    struct extent extent;
    int64_t covered_ns; /* of a step: less than the extent if that holds a gap */
    int64_t last_run;
    uint64_t value;
    uint64_t enabled_ns;
    uint64_t running_ns;
    uint64_t measured_ns; /* the enabled time of the readings that ran at all */
    double scaled[FORMULA_OPERANDS_MAX];
    /* Of a program. Overheads are already off `scaled`. */
    uint64_t runs;   /* that were measured */
    double overhead; /* in all of them */
    bool overhead_unknown;
    bool heard; /* in some reading, no event of it was silent */
    bool implausible;
};

struct counter_sums {
    struct counter_choice choice;
    struct dictionary texts;
    struct dictionary rules;
    struct dictionary lines;
};

void counter_sums_init(struct counter_sums *sums, struct counter_choice choice);
void counter_sums_free(struct counter_sums *sums);

void counter_sums_add(struct counter_sums *sums, const WireBatch *body, const WireReading *reading,
                      struct counted_time time);

/* After the last. A metric that cannot be true has no line, and the lines of its events then say so. */
void counter_sums_mark_implausible(struct counter_sums *sums);

enum metric_verdict counter_sums_metric(const struct counter_sums *sums, const struct counter_line *line,
                                        const struct counter_sum *sum, double *value);

/* The share of a program's runs that a line has measured: a meter may come late, and sees only the chosen
 * CPUs. */
double counter_sums_share_of_runs(const struct counter_sums *sums, struct counter_line line,
                                  const struct counter_sum *sum);

/* An estimate of what would have been counted in all of the enabled time. */
double counter_sum_scaled(const struct counter_sum *sum, size_t operand);
