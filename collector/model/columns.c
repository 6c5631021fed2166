#include "collector/model/columns.h"

#include <stdlib.h>

#include "collector/base/buffer.h"

void columns_visit_stacks(const WireProfile *profile, column_stack_visitor *visit, void *context)
{
    uint64_t *offsets = must_allocate(profile->n_modules, sizeof(*offsets));
    struct column_stack stack = {0};
    for (size_t i = 0, frame = 0; i < profile->n_stack_shared; i++) {
        stack.number = (uint32_t)i + 1;
        stack.depth = stack.shared = profile->stack_shared[i];
        for (size_t end = frame + profile->stack_fresh[i]; frame < end; frame++) {
            uint32_t module = profile->frame_module[frame];
            offsets[module] += (uint64_t)profile->frame_offset_delta[frame];
            stack.frames[stack.depth++] = (struct column_frame){offsets[module], module};
        }
        visit(context, &stack);
    }
    free(offsets);
}

void sample_counts_add(struct sample_counts *sum, const struct sample_counts *counts)
{
    sum->samples += counts->samples;
    sum->weight += counts->weight;
    for (size_t i = 0; i < WIRE_READS_MAX; i++)
        sum->reads[i] += counts->reads[i];
}

bool columns_next_branch(const WireProfile *profile, struct column_branch *branch)
{
    size_t i = branch->next++;
    if (i >= profile->n_branch_count)
        return false;
    branch->is_run = profile->branch_is_run[i];
    branch->task = profile->branch_task[i];
    branch->cpu = profile->branch_cpu[i];
    branch->from.module = profile->branch_from_module[i];
    branch->from.offset += (uint64_t)profile->branch_from_delta[i];
    branch->to.module = profile->branch_to_module[i];
    branch->to.offset = branch->from.offset + (uint64_t)profile->branch_to_delta[i];
    branch->counts = (struct branch_counts){.count = profile->branch_count[i],
                                            .unjudged = profile->branch_unjudged[i],
                                            .mispredicted = profile->branch_mispredicted[i],
                                            .untimed = profile->branch_untimed[i],
                                            .cycles = profile->branch_cycles[i]};
    for (size_t event = 0; event < profile->n_branch_events; event++) {
        branch->counts.counters[event] = profile->branch_counters[event * profile->n_branch_count + i];
        branch->counts.saturated[event] = profile->branch_saturated[event * profile->n_branch_count + i];
    }
    return true;
}
