#include "agent/sampler/pipeline.h"

#include "common/clock.h"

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
    seal_events(pipeline, monotonic_ns());
    event_log_add(&pipeline->events, event);
}

struct pipeline_bytes pipeline_init(struct pipeline *pipeline, struct arena *arena,
                                    const struct pipeline_capacity *capacity, struct pipeline_hooks hooks)
{
    size_t start = arena->used;
    pipeline->hooks = hooks;
    pipeline->books = (struct books){0};
    attributor_init(&pipeline->attributor, arena, capacity->attributor, hooks.look_ahead,
                    (struct event_sink){pipeline_take_event, pipeline});
    pipeline->sample = ARENA_ARRAY(arena, struct attributed_sample, 1);
    size_t attributed = arena->used;
    profile_init(&pipeline->profile, arena, capacity->rows, capacity->reads);
    event_log_init(&pipeline->events, arena);
    size_t aggregated = arena->used;
    encoder_init(&pipeline->encoder, arena, &pipeline->profile, capacity->batch_bytes);
    return (struct pipeline_bytes){attributed - start, aggregated - attributed, arena->used - aggregated};
}

uint64_t pipeline_balance(struct pipeline *pipeline)
{
    struct books *books = &pipeline->books;
    books->samples_unattributed = pipeline->attributor.unattributed;
    books->events_dropped.count[DROP_CGROUP_TABLE_FULL] = pipeline->attributor.cgroups.table.removals_unnamed;
    limitations_add(&pipeline->encoder.device.limitations, LACKS_TABLE_ROOM,
                    attributor_overflowed(&pipeline->attributor));
    pipeline->hooks.before_seal(pipeline->hooks.context, books, &pipeline->profile);
    return pipeline->encoder.sealer.totals[BATCH_MEASUREMENTS] + pipeline->profile.total +
           drops_sum(&books->samples_dropped, false);
}

static void seal_profile(struct pipeline *pipeline, int64_t now_ns)
{
    pipeline_balance(pipeline);
    encoder_seal_profile(&pipeline->encoder, &pipeline->profile, &pipeline->books, pipeline->profile_start_ns,
                         now_ns);
    profile_clear(&pipeline->profile);
    pipeline->profile_start_ns = now_ns;
}

static void take_sample(struct pipeline *pipeline, const struct record *record)
{
    attributor_explain(&pipeline->attributor, record, pipeline->sample);
    if (profile_add(&pipeline->profile, pipeline->sample))
        return;
    seal_profile(pipeline, GREATER((int64_t)record->time_ns, pipeline->profile_start_ns));
    profile_add(&pipeline->profile, pipeline->sample);
}

void pipeline_take(void *pipeline, const struct record *record)
{
    struct pipeline *self = pipeline;
    struct books *books = &self->books;
    if (record->sideband) {
        books->sideband_lost += record->kind == RECORD_LOST ? record->lost : record->kind == RECORD_MALFORMED;
        attributor_follow(&self->attributor, record);
    } else if (record->kind == RECORD_SAMPLE) {
        take_sample(self, record);
    } else if (record->kind == RECORD_LOST) {
        books->samples_dropped.count[DROP_KERNEL_RING_FULL] += record->lost;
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
