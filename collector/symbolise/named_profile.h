/* Samples from any number of batches, merged by the names of their frames. */
#pragma once

#include "collector/model/columns.h"
#include "collector/model/coverage.h"
#include "collector/model/metric_rule.h"
#include "collector/symbolise/context.h"
#include "collector/symbolise/namer.h"

/* The key of a row. Text is a number in `texts`, and a stack a number in `stacks`. */
struct named_row {
    uint32_t comm;
    uint32_t process;
    uint32_t pid;
    uint32_t cgroup;
    uint32_t event;
    uint32_t cpu;
    uint32_t user_stack;
    uint32_t kernel_stack;
    uint32_t state; /* a WIRE_STATE */
    uint32_t rule;  /* a number in `rules` plus 1, or 0 if the samples read no counters */
};

/* The value of a stack, whose key is its functions, root first. */
struct named_stack {
    struct stack_context context;

    bool has_program; /* the one that the request names */
    bool has_function;
};

struct named_profile {

    struct namer namer;
    struct dictionary texts;
    struct dictionary stacks;
    struct dictionary
        rows; /* the value is a struct sample_counts, whose reads are the operands of the row's rule */
    struct dictionary rules; /* the value is a set of the operands that counted anything */
    struct dictionary idle;  /* by event: the samples that matched, and were hidden */
    const char *event;       /* that the shares are of */
    bool by_weight; /* the outputs that have one number for a stack show its weight, and not its samples */
    struct sample_counts total;
    uint64_t samples_idle;
    int64_t samples_dropped; /* in the range; only the table shows it */
    struct extent extent;
    int64_t until_ns; /* as a scan gives it */
};

/* One row with its numbers looked up, and its two stacks joined. */
struct named_sample {
    const char *comm;
    const char *process;
    uint32_t pid; /* 0 if it is not known */
    const char *cgroup;
    const char *event;
    uint32_t cpu;
    uint32_t state;
    enum context context;
    const struct metric_rule *rule; /* or NULL */
    struct sample_counts counts;
    size_t depth;
    size_t kernel_depth;
    uint32_t functions[2 * WIRE_STACK_MAX];
};

/* By WIRE_STATE. */
extern const char *const state_names[4];

void named_profile_init(struct named_profile *profile, struct store *store, struct symbol_cache *cache);
void named_profile_free(struct named_profile *profile);

void named_profile_sample(const struct named_profile *profile, uint32_t row, struct named_sample *sample);

/* Sets the event and the totals. With `alone`, the rows of other events go. The name must outlast the
 * profile. */
void named_profile_choose_event(struct named_profile *profile, const char *event, bool alone);

/* Whether the rows of the event have the same shares by samples as by weight. */
bool named_profile_has_one_period(const struct named_profile *profile);

/* False if the counts give no metric that can be trusted. */
bool named_profile_metric(const struct named_profile *profile, const struct metric_rule *rule,
                          const struct sample_counts *counts, double *value);

static inline uint64_t named_profile_amount(const struct named_profile *profile,
                                            const struct sample_counts *counts)
{
    return profile->by_weight ? counts->weight : counts->samples;
}
