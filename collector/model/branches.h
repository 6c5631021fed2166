/* Edges and straight runs from any number of batches, merged by their modules and offsets. */
#pragma once

#include "collector/base/dictionary.h"

struct code_place {
    uint64_t offset;
    uint64_t module; /* a number in `modules` */
};

struct branch_ends {
    struct code_place from;
    struct code_place to;
    uint64_t is_run;
};

struct branch_sum {
    uint64_t count;
    uint64_t judged;
    uint64_t mispredicted;
    uint64_t timed;
    uint64_t cycles;
    uint32_t counters; /* the first of its list: a number in `counters` plus 1, or 0 */
};

struct logged_sum {
    uint32_t event; /* a number in `texts` */
    uint32_t next;
    uint64_t sum;
    uint64_t saturated;
};

struct branch_module {
    uint32_t namer_module;
    uint32_t name; /* numbers in `texts` */
    uint32_t build_id;
    bool chosen; /* by the request's --module, if it has one */
};

struct branch_sums {
    struct dictionary texts;
    struct dictionary modules;  /* of struct branch_module */
    struct dictionary items;    /* struct branch_ends to struct branch_sum */
    struct dictionary counters; /* of struct logged_sum */
    struct dictionary leaves;   /* a struct code_place to its samples; only for AutoFDO */
};

void branch_sums_init(struct branch_sums *sums);
void branch_sums_free(struct branch_sums *sums);

static inline const struct branch_module *branch_sums_module(const struct branch_sums *sums,
                                                             struct code_place place)
{
    return dictionary_value(&sums->modules, (uint32_t)place.module);
}
