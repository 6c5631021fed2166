/* Reads the columns of a profile that has been validated: its stacks, its rows and its branches. */
#pragma once

#include "common/base.h"
#include "common/wire.h"

struct column_frame {
    uint64_t offset;
    uint32_t module; /* an index into the profile's */
};

struct column_stack {
    uint32_t number; /* from 1, as rows refer to it */
    size_t depth;
    size_t shared;                              /* frames that are as in the stack before */
    struct column_frame frames[WIRE_STACK_MAX]; /* from the root */
};

typedef void column_stack_visitor(void *context, const struct column_stack *stack);

void columns_visit_stacks(const WireProfile *profile, column_stack_visitor *visit, void *context);

struct sample_counts {
    uint64_t samples;
    uint64_t weight;
    uint64_t reads[WIRE_READS_MAX];
};

void sample_counts_add(struct sample_counts *sum, const struct sample_counts *counts);

struct column_row {
    size_t next;
    uint32_t task;
    uint32_t cpu;
    uint32_t user_stack; /* 0 for none */
    uint32_t kernel_stack;
    struct sample_counts counts; /* with a read for each of the profile's `read_events` */
};

/* Moves a row that starts zeroed on to the next. False after the last. */
static inline bool columns_next_row(const WireProfile *profile, struct column_row *row)
{
    size_t i = row->next++;
    if (i >= profile->n_row_samples)
        return false;
    row->task = profile->row_task[i];
    row->cpu = profile->row_cpu[i];
    row->user_stack += (uint32_t)profile->row_user_stack_delta[i];
    row->kernel_stack = profile->row_kernel_stack[i];
    row->counts.samples = profile->row_samples[i];
    row->counts.weight = profile->period ? profile->period * row->counts.samples : profile->row_weight[i];
    for (size_t read = 0; read < profile->n_read_events; read++)
        row->counts.reads[read] = profile->row_reads[read * profile->n_row_samples + i];
    return true;
}

struct branch_counts {
    uint32_t count;
    uint32_t unjudged;
    uint32_t mispredicted;
    uint32_t untimed;
    uint64_t cycles;
    uint64_t counters[WIRE_BRANCH_EVENTS_MAX]; /* one for each of the profile's `branch_events` */
    uint32_t saturated[WIRE_BRANCH_EVENTS_MAX];
};

struct column_branch {
    size_t next;
    bool is_run;
    uint32_t task;
    uint32_t cpu;
    struct column_frame from;
    struct column_frame to;
    struct branch_counts counts;
};

/* As columns_next_row. */
bool columns_next_branch(const WireProfile *profile, struct column_branch *branch);
