/* Samples from any number of batches, merged by the names of their frames. */
#pragma once

#include "collector/model/metric_rule.h"
#include "collector/symbolise/context.h"
#include "collector/symbolise/namer.h"

/* The key of a row. Text is a number in `texts`, and a stack a number in `stacks`. */
struct named_row {
    uint32_t comm;
    uint32_t cgroup;
    uint32_t event;
    uint32_t cpu;
    uint32_t user_stack;
    uint32_t kernel_stack;
    uint32_t rule; /* a number in `rules` plus 1, or 0 if the samples read no counters */
};

struct named_counts {
    uint64_t samples;
    uint64_t weight;
    uint64_t reads[WIRE_READS_MAX]; /* the operands of the row's rule */
};

/* The value of a stack, whose key is its functions, root first. */
struct named_stack {
    struct stack_context context;
    size_t name_bytes;
    bool has_program; /* the one that the request names */
    bool has_function;
};

/* Takes the rows that pass the filters, idle ones too, in place of the profile. A row's time is when its
 * batch ended, rounded down to the step. Its user stack may be left out. */
struct profile_observer {
    void (*row)(void *context, int64_t time_ns, const char *device, const struct named_row *row,
                const struct named_counts *counts, bool idle);
    void *context;
    int64_t step_ns; /* 0 for one time */
    bool by_device;  /* otherwise the device is NULL */
};

struct named_profile {
    const struct profile_observer *observer; /* or NULL */
    struct namer namer;
    struct dictionary texts;
    struct dictionary stacks;
    struct dictionary rows;
    struct dictionary rules; /* the value is a set of the operands that counted anything */
    size_t output_bytes;     /* about what writing every row's stack will take */
    bool by_weight; /* the outputs that have one number for a stack show its weight, and not its samples */
    struct named_counts total;
    uint64_t samples_idle;   /* that matched, and were hidden */
    int64_t samples_dropped; /* in the range; only the table shows it */
    int64_t start_ns;
    int64_t end_ns;
    int64_t grain_ns; /* as in struct store_extent */
};

/* One row with its numbers looked up, and its two stacks joined. */
struct named_sample {
    const char *comm;
    const char *cgroup;
    const char *event;
    uint32_t cpu;
    enum context context;
    const struct metric_rule *rule; /* or NULL */
    struct named_counts counts;
    size_t depth;
    size_t kernel_depth;
    uint32_t functions[2 * WIRE_STACK_MAX];
};

void named_profile_init(struct named_profile *profile, struct store *store, struct symbol_cache *cache);
void named_profile_free(struct named_profile *profile);
size_t named_profile_bytes(const struct named_profile *profile);
void named_profile_sample(const struct named_profile *profile, uint32_t row, struct named_sample *sample);

void named_counts_add(struct named_counts *sum, const struct named_counts *counts);

/* False if the counts give no metric that can be trusted. */
bool named_profile_metric(const struct named_profile *profile, const struct metric_rule *rule,
                          const struct named_counts *counts, double *value);

static inline uint64_t named_profile_amount(const struct named_profile *profile,
                                            const struct named_counts *counts)
{
    return profile->by_weight ? counts->weight : counts->samples;
}
