#include "agent/sampler/pipeline.h"

enum {
    /* Branches were lost between two entries that lie further apart, or in the wrong order. */
    RUN_BYTES_MAX = 1 << 16
};

static void seal_events(struct pipeline *pipeline, int64_t now_ns)
{
    if (pipeline->events.count)
        encoder_seal_events(&pipeline->encoder, &pipeline->events, now_ns);
    event_log_clear(&pipeline->events);
}

void pipeline_take_event(void *context, const struct audit_event *event)
{
    struct pipeline *pipeline = context;
    if (event_log_add(&pipeline->events, event))
        return;
    seal_events(pipeline, sealer_now_ns(&pipeline->encoder.sealer));
    event_log_add(&pipeline->events, event);
}

struct pipeline_bytes pipeline_init(struct pipeline *pipeline, struct arena *arena,
                                    const struct pipeline_capacity *capacity, struct pipeline_hooks hooks)
{
    size_t start = arena->used;
    pipeline->hooks = hooks;
    pipeline->viewer = (struct sample_viewer){0};
    pipeline->books = (struct books){0};
    attributor_init(&pipeline->attributor, arena, capacity->attributor, hooks.look_ahead,
                    (struct event_sink){pipeline_take_event, pipeline});
    pipeline->sample = ARENA_ARRAY(arena, struct attributed_sample, 1);
    size_t attributed = arena->used;
    unwinder_init(&pipeline->attributor.unwinder, arena, capacity->unwinding, &pipeline->attributor.modules);
    size_t unwound = arena->used;
    profile_init(&pipeline->profile, arena, capacity->rows, capacity->reads);
    branch_table_init(&pipeline->profile.branches, arena, capacity->branches, capacity->branch_slots);
    if (capacity->attributor.offline) /* on a box, any sample may make attribution read something new */
        pipeline->profile.memo = ARENA_ARRAY(arena, struct profile_memo, 1);
    pipeline->cpus = capacity->cpus;
    pipeline->recent = ARENA_ARRAY(arena, struct recent_samples, capacity->cpus);
    event_log_init(&pipeline->events, arena);
    size_t aggregated = arena->used;
    encoder_init(&pipeline->encoder, arena, &pipeline->profile, capacity->batch_bytes);
    return (struct pipeline_bytes){attributed - start, unwound - attributed, aggregated - unwound,
                                   arena->used - aggregated};
}

uint64_t pipeline_balance(struct pipeline *pipeline)
{
    struct books *books = &pipeline->books;
    books->samples_unattributed = pipeline->attributor.unattributed;
    memcpy(books->stacks_truncated, pipeline->attributor.unwinder.truncated, sizeof(books->stacks_truncated));
    books->events_dropped.count[DROP_CGROUP_TABLE_FULL] = pipeline->attributor.cgroups.table.removals_unnamed;
    limitations_add(&pipeline->encoder.device.limitations, LACKS_TABLE_ROOM,
                    attributor_overflowed(&pipeline->attributor));
    pipeline->hooks.before_seal(pipeline->hooks.context, books, &pipeline->profile);
    return pipeline->encoder.sealer.totals[BATCH_MEASUREMENTS] + pipeline->profile.total +
           drops_sum(&books->samples_dropped, false);
}

static void seal_branches(struct pipeline *pipeline, int64_t now_ns)
{
    encoder_seal_branches(&pipeline->encoder, &pipeline->profile, &pipeline->books,
                          pipeline->profile_start_ns, now_ns);
    branch_table_clear(&pipeline->profile.branches);
}

static void seal_profile(struct pipeline *pipeline, int64_t now_ns)
{
    pipeline_balance(pipeline);
    encoder_seal_profile(&pipeline->encoder, &pipeline->profile, &pipeline->books, pipeline->profile_start_ns,
                         now_ns);
    seal_branches(pipeline, now_ns);
    profile_clear(&pipeline->profile);
    pipeline->profiles_sealed++;
    pipeline->profile_start_ns = now_ns;
}

static int64_t early_end_ns(const struct pipeline *pipeline, const struct record *record)
{
    return GREATER((int64_t)record->time_ns, pipeline->profile_start_ns);
}

static bool add_place(struct pipeline *pipeline, const struct record *record, uint64_t address,
                      profile_frame *place)
{
    return profile_add_frame(&pipeline->profile, attributor_place(&pipeline->attributor, record, address),
                             place);
}

static void count_branch(struct pipeline *pipeline, const struct record *record, const struct branch_key *key,
                         const struct branch *branch)
{
    while (!branch_table_add(&pipeline->profile.branches, key, branch, record->sample.branches.layout))
        seal_branches(pipeline, early_end_ns(pipeline, record));
}

static bool is_run(const struct profile *profile, const struct branch_key *run, uint64_t bytes)
{
    const struct profile_module *module = intern_key(&profile->modules, profile_frame_module(run->from));
    return bytes < RUN_BYTES_MAX && run->to - run->from == bytes &&
           module->kind != WIRE_MODULE(PLACEHOLDER) && module->kind != WIRE_MODULE(KERNEL_PLACEHOLDER) &&
           module->kind != WIRE_MODULE(JIT_FUNCTION);
}

/* Takes the entries before position `left`, oldest first. Returns how many are still left if the profile
 * fills. */
static size_t add_branches(struct pipeline *pipeline, const struct record *record, size_t left)
{
    const struct branch_stack *stack = &record->sample.branches;
    struct branch_key edge = {.cpu = (uint16_t)record->cpu};
    struct branch older = left < stack->count ? branch_stack_at(stack, left) : (struct branch){0};
    if (!profile_add_task(&pipeline->profile, pipeline->sample, record->event, &edge.task) ||
        (older.to && !add_place(pipeline, record, older.to, &edge.to)))
        return left;
    for (bool whole = branch_layout_is_whole(stack->layout); left; left--) {
        struct branch branch = branch_stack_at(stack, left - 1);
        struct branch_key run = {.from = edge.to, .task = edge.task, .cpu = edge.cpu, .is_run = true};
        if (!add_place(pipeline, record, branch.from, &edge.from) ||
            !add_place(pipeline, record, branch.to, &edge.to))
            break;
        run.to = edge.from;
        if (whole && older.to && is_run(&pipeline->profile, &run, branch.from - older.to))
            count_branch(pipeline, record, &run, &branch);
        count_branch(pipeline, record, &edge, &branch);
        older = branch;
    }
    return left;
}

static void take_sample(struct pipeline *pipeline, const struct record *record)
{
    attributor_explain(&pipeline->attributor, record, pipeline->sample);
    if (pipeline->viewer.take) {
        pipeline->viewer.take(pipeline->viewer.context, pipeline->sample);
        return;
    }
    if (!profile_add(&pipeline->profile, pipeline->sample, record->event)) {
        seal_profile(pipeline, early_end_ns(pipeline, record));
        profile_add(&pipeline->profile, pipeline->sample, record->event);
    }
    if (record->cpu < pipeline->cpus)
        lost_time_note_sample(&pipeline->recent[record->cpu], &pipeline->profile, pipeline->profiles_sealed,
                              record, pipeline->sample->period);
    size_t left = pipeline->profile.branches.keys.capacity ? record->sample.branches.count : 0;
    while (left && (left = add_branches(pipeline, record, left)))
        seal_profile(pipeline, early_end_ns(pipeline, record));
}

void pipeline_take(void *pipeline, const struct record *record)
{
    struct pipeline *self = pipeline;
    struct books *books = &self->books;
    if (record->sideband) {
        books->sideband_lost += record->kind == RECORD_LOST ? record->lost : record->kind == RECORD_MALFORMED;
        attributor_follow(&self->attributor, record);
        profile_forget_memo(&self->profile);
    } else if (record->kind == RECORD_SAMPLE) {
        take_sample(self, record);
    } else if (record->kind == RECORD_LOST) {
        books->samples_dropped.count[DROP_KERNEL_RING_FULL] += record->lost;
        if (record->cpu < self->cpus)
            lost_time_weigh(&self->recent[record->cpu], &self->profile, self->profiles_sealed, record);
    } else {
        books->samples_dropped.count[DROP_MALFORMED_RECORD] += record->kind == RECORD_MALFORMED;
        books->throttles += record->kind == RECORD_THROTTLE;
    }
}

void pipeline_seal(struct pipeline *pipeline, int64_t now_ns)
{
    seal_events(pipeline, now_ns);
    seal_profile(pipeline, now_ns);
}

void pipeline_close(struct pipeline *pipeline, int64_t now_ns)
{
    pipeline_balance(pipeline);
    encoder_seal_closing(&pipeline->encoder, &pipeline->books, now_ns);
}
