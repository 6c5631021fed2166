/* Adds up one device's counter readings into the lines that a query asks for. */
#pragma once

#include "collector/model/metric_rule.h"
#include "collector/query/request.h"

/* The key of a line. It has no padding. */
struct counter_line {
    int64_t run; /* 0 for a step, which `interval` then numbers; both are 0 for totals over the range */
    uint64_t interval;
    int64_t cpu; /* -1 for all */
    uint32_t scope;
    uint32_t subject; /* a number in `texts` */
    uint32_t pmu;     /* the same; 0 for an event */
    uint32_t is_metric;
    uint64_t what; /* an event's name in `texts`, or a metric's number in `rules` */
};

struct counter_sum {
    int64_t start_ns;
    int64_t end_ns;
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
    const struct request *request;
    struct dictionary texts;
    struct dictionary rules;
    struct dictionary lines;
};

void counter_sums_init(struct counter_sums *sums, const struct request *request);
void counter_sums_free(struct counter_sums *sums);
size_t counter_sums_bytes(const struct counter_sums *sums);

void counter_sums_add(struct counter_sums *sums, int64_t run, const WireBatch *body,
                      const WireReading *reading, int64_t end_ns);

/* An estimate of what would have been counted in all of the enabled time. */
double counter_sum_scaled(const struct counter_sum *sum, size_t operand);
