/* What `top` shows of the samples since its last refresh. */
#pragma once

#include "agent/pipeline/aggregate/profile.h"
#include "agent/top/function_cache.h"
#include "agent/top/tally.h"

/* Keys are text, but for those of `functions`: a function's name, a zero, and its module's. */
struct view {
    struct tally places; /* where the samples were, until they are named */
    struct tally modules;
    struct tally functions;
    struct tally processes;
    struct tally cgroups;
    struct tally programs;
    struct function_cache cache;
    uint64_t samples;
    uint64_t weight;
    uint64_t idle_weight;
    int64_t rested_ns; /* passes over symbols may not move this far ahead of the clock */
};

/* Its capacities are as large as fit that many bytes. */
void view_init(struct view *view, struct arena *arena, size_t bytes);
void view_clear(struct view *view);

void view_take(struct view *view, const struct profile *profile);

/* Names the places, fills in `functions`, and takes idle time out of everything. */
void view_finish(struct view *view, struct live_box *box);
