#include "agent/pipeline/pipeline.h"

#include "common/hash.h"

enum {
    /* Branches were lost between two entries that lie further apart, or in the wrong order. */
    RUN_BYTES_MAX = 1 << 16,
    REPEATS_LEAST = 64,
    REPEATS_MAX = 1024,
};

void pipeline_seal_events(struct pipeline *pipeline, int64_t now_ns)
{
    if (pipeline->events.count)
        SINK_CALL(pipeline->sink, take_events, &pipeline->events, now_ns);
    event_log_clear(&pipeline->events);
}

void pipeline_take_event(void *context, const struct audit_event *event)
{
    struct pipeline *pipeline = context;
    if (event_log_add(&pipeline->events, event))
        return;
    pipeline_seal_events(pipeline, pipeline->attributor.box->now_ns(pipeline->attributor.box));
    event_log_add(&pipeline->events, event);
}

void pipeline_init(struct pipeline *pipeline, struct arena *arena, struct aggregate_capacity capacity,
                   struct sink *sink)
{
    *pipeline = (struct pipeline){.sink = sink, .cpus = capacity.cpus};
    pipeline->sample = ARENA_ARRAY(arena, struct attributed_sample, 1);
    profile_init(&pipeline->profile, arena, capacity.rows, capacity.reads, capacity.streams);
    branch_table_init(&pipeline->profile.branches, arena, capacity.branches, capacity.branch_slots);
    pipeline->recent = ARENA_ARRAY(arena, struct recent_samples, capacity.streams * capacity.cpus);
    pipeline->repeat_count =
        capacity.cpus ? (capacity.rows < 1024 ? REPEATS_LEAST : LESSER(capacity.rows / 2, REPEATS_MAX)) : 0;
    pipeline->repeats = ARENA_ARRAY(arena, uint64_t, pipeline->repeat_count);
    event_log_init(&pipeline->events, arena);
}

void pipeline_balance(struct pipeline *pipeline)
{
    const struct attributor *attributor = &pipeline->attributor;
    struct books *books = &pipeline->books;
    books->samples_unattributed = attributor->unattributed;
    memcpy(books->stacks_truncated, attributor->unwinder.truncated, sizeof(books->stacks_truncated));
    limitations_add(&books->limitations, LACKS_TABLE_ROOM,
                    attributor->tasks.overflowed || attributor->kernel.overflowed);
    SINK_CALL(pipeline->sink, settle, books);
}

static void seal_branches(struct pipeline *pipeline, int64_t now_ns)
{
    SINK_CALL(pipeline->sink, take_branches, &pipeline->profile,
              (struct time_span){pipeline->profile_start_ns, now_ns});
    branch_table_clear(&pipeline->profile.branches);
}

static void seal_profile(struct pipeline *pipeline, int64_t now_ns, const WireBatch *series)
{
    pipeline_balance(pipeline);
    SINK_CALL(pipeline->sink, take_profile, &pipeline->profile,
              (struct time_span){pipeline->profile_start_ns, now_ns}, series);
    seal_branches(pipeline, now_ns);
    profile_clear(&pipeline->profile);
    pipeline->log.count = 0;
    pipeline->profiles_sealed++;
    pipeline->profile_start_ns = now_ns;
}

static int64_t early_end_ns(const struct pipeline *pipeline, const struct record *record)
{
    return GREATER((int64_t)record->time_ns, pipeline->profile_start_ns);
}

static bool add_place(struct pipeline *pipeline, uint64_t address, profile_frame *place)
{
    return profile_add_frame(&pipeline->profile, attributor_place(&pipeline->attributor, address), place);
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
    if (!profile_add_task(&pipeline->profile, pipeline->sample, record->stream, &edge.task) ||
        (older.to && !add_place(pipeline, older.to, &edge.to)))
        return left;
    for (bool whole = branch_layout_is_whole(stack->layout); left; left--) {
        struct branch branch = branch_stack_at(stack, left - 1);
        struct branch_key run = {.from = edge.to, .task = edge.task, .cpu = edge.cpu, .is_run = true};
        if (!add_place(pipeline, branch.from, &edge.from) || !add_place(pipeline, branch.to, &edge.to))
            break;
        run.to = edge.from;
        if (whole && older.to && is_run(&pipeline->profile, &run, branch.from - older.to))
            count_branch(pipeline, record, &run, &branch);
        count_branch(pipeline, record, &edge, &branch);
        older = branch;
    }
    return left;
}

/* NULL if the CPU's losses are only counted. */
static struct recent_samples *recent_on(const struct pipeline *pipeline, const struct record *record)
{
    return record->cpu < pipeline->cpus ? &pipeline->recent[record->stream * pipeline->cpus + record->cpu]
                                        : NULL;
}

static void log_sample(struct sample_log *log, uint32_t row, uint64_t weight, int64_t time_ns)
{
    if (log->capacity)
        log->samples[log->count++ % log->capacity] = (struct logged_sample){
            (uint32_t)(time_ns / NS_PER_MS), (uint32_t)LESSER(weight, UINT32_MAX), (uint16_t)row};
}

void pipeline_take_again(struct pipeline *pipeline, uint32_t row, uint64_t weight, int64_t time_ns)
{
    struct profile *profile = &pipeline->profile;
    if (!profile_add_again(profile, row, weight))
        return;
    profile
        ->streams[profile_task_stream(profile,
                                      ((const struct profile_row *)intern_key(&profile->rows, row))->task)]
        .kept++;
    log_sample(&pipeline->log, row, weight, time_ns);
}

static void add_sample(struct pipeline *pipeline, uint16_t stream, int64_t time_ns)
{
    if (profile_add(&pipeline->profile, pipeline->sample, stream))
        return;
    seal_profile(pipeline, GREATER(time_ns, pipeline->profile_start_ns), NULL);
    profile_add(&pipeline->profile, pipeline->sample, stream);
}

void pipeline_take_unsampled(struct pipeline *pipeline, uint64_t weight, int64_t time_ns)
{
    static const struct code unsampled = {.name = WIRE_NOT_SAMPLED, .kind = WIRE_MODULE(PLACEHOLDER)};
    *pipeline->sample =
        (struct attributed_sample){unsampled.name, "", WIRE_CPU_UNKNOWN, weight, .user.count = 1};
    pipeline->sample->user.at[0].code = &unsampled;
    add_sample(pipeline, 0, time_ns);
}

static uint64_t hash_chain(uint64_t state, struct call_chain chain)
{
    for (size_t i = 0; i < chain.count; i++)
        state = hash_word(state, call_chain_at(chain, i));
    return hash_word(state, chain.count);
}

/* Of all that decides a sample's row, while nothing else changes; or 0 if that is more than its chains. */
static uint64_t repeat_key(const struct pipeline *pipeline, const struct record *record)
{
    const struct sample_record *sample = &record->sample;
    if (!pipeline->repeat_count || record->stream || sample->state.registers || sample->branches.count ||
        pipeline->profile.read_count)
        return 0;
    uint64_t key = hash_word(pipeline->profile.generation << 16 | record->cpu,
                             (uint64_t)record->pid << 32 | record->tid);
    return hash_chain(hash_chain(hash_word(key, sample->cgroup_id), sample->kernel), sample->user);
}

static void explain_and_add(struct pipeline *pipeline, const struct record *record)
{
    struct profile *profile = &pipeline->profile;
    uint64_t key = repeat_key(pipeline, record);
    uint64_t *repeat = key ? &pipeline->repeats[(uint16_t)key * pipeline->repeat_count >> 16] : NULL;
    if (repeat && (*repeat ^ key) <= UINT16_MAX &&
        profile_add_again(profile, (uint16_t)*repeat, record->sample.period)) {
        profile->streams->kept++;
        profile->last_row = (uint16_t)*repeat;
        return;
    }
    attributor_explain(&pipeline->attributor, record, pipeline->sample);
    add_sample(pipeline, record->stream, (int64_t)record->time_ns);
    if (repeat && pipeline->attributor.is_settled)
        *repeat = (key & ~(uint64_t)UINT16_MAX) | profile->last_row;
}

static void take_sample(struct pipeline *pipeline, const struct record *record)
{
    explain_and_add(pipeline, record);
    log_sample(&pipeline->log, pipeline->profile.last_row, record->sample.period, (int64_t)record->time_ns);
    if (recent_on(pipeline, record))
        lost_time_note_sample(recent_on(pipeline, record), &pipeline->profile, pipeline->profiles_sealed,
                              record, record->sample.period);
    size_t left = pipeline->profile.branches.keys.capacity ? record->sample.branches.count : 0;
    while (left && (left = add_branches(pipeline, record, left)))
        seal_profile(pipeline, early_end_ns(pipeline, record), NULL);
}

static void drop(struct pipeline *pipeline, const struct record *record, enum drop_reason reason,
                 uint64_t count)
{
    pipeline->books.samples_dropped.count[reason] += count;
    pipeline->profile.streams[record->stream].dropped[reason] += count;
}

void pipeline_take(struct pipeline *pipeline, const struct record *record)
{
    struct books *books = &pipeline->books;
    if (record->sideband) {
        books->sideband_lost += record->kind == RECORD_LOST ? record->lost : record->kind == RECORD_MALFORMED;
        pipeline->attributor.tasks.time_ns = (int64_t)record->time_ns;
        pipeline->attributor.box->follow(pipeline->attributor.box, record);
        profile_next_generation(&pipeline->profile);
    } else if (record->kind == RECORD_SAMPLE) {
        take_sample(pipeline, record);
    } else if (record->kind == RECORD_LOST) {
        drop(pipeline, record, DROP_KERNEL_RING_FULL, record->lost);
        if (recent_on(pipeline, record))
            lost_time_weigh(recent_on(pipeline, record), &pipeline->profile, pipeline->profiles_sealed,
                            record);
    } else if (record->kind == RECORD_MALFORMED) {
        drop(pipeline, record, DROP_MALFORMED_RECORD, 1);
    } else {
        books->throttles += record->kind == RECORD_THROTTLE;
    }
}

void pipeline_seal(struct pipeline *pipeline, int64_t now_ns, const WireBatch *series)
{
    pipeline_seal_events(pipeline, now_ns);
    seal_profile(pipeline, now_ns, series);
}
