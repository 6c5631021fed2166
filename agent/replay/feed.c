#include "agent/replay/feed.h"

#include "agent/replay/captured_mappings.h"
#include "common/hash.h"

/* Times stay within what a batch may state, whatever the file says. */
#define TIME_MAX_NS (INT64_C(1) << 62)
#define SPAN_MAX_NS (INT64_C(1) << 59)
#define LOST_MAX (UINT64_C(1) << 44)

enum {
    LOST_BY_FILTER = 1 << 15, /* in a record's misc: `perf record --filter` left the samples out on purpose */
    /* For each step of the scale. */
    COUNTED_THREADS = 512,
    WAITING_BYTES = 32 * 1024,
};

struct reading {
    struct lru_entry entry;
    uint64_t value;
};

/* The memo knows a sample by its task and its call chain alone. */
static void pass_on(void *context, const struct record *record)
{
    struct feed *feed = context;
    const struct sample_record *sample = &record->sample;
    if (sample->cookie || sample->branches.count || sample->state.registers)
        pipeline_take(feed->pipeline, record);
    else
        sample_memo_take(feed->memo, feed->pipeline, record);
}

static void pass_on_or_hold(struct feed *feed, const struct record *record)
{
    if (record->sample.cookie)
        deferred_take_sample(&feed->deferred, record);
    else
        pass_on(feed, record);
}

void feed_init(struct feed *feed, struct arena *arena, const struct perf_file *file,
               struct pipeline *pipeline, int64_t interval_ns, uint32_t scale)
{
    *feed =
        (struct feed){.file = file, .pipeline = pipeline, .clock = file->clock, .interval_ns = interval_ns};
    captured_programs_init(&feed->programs, arena, file);
    feed->memo = ARENA_ARRAY(arena, struct remembered_sample, MEMO_SAMPLES);
    uint32_t readings = 1;
    for (const struct captured_event *event = file->events.at; event < file->events.at + file->events.count;
         event++)
        if (event->layout.sample_type & PERF_SAMPLE_READ)
            readings = GREATER(readings, file->events.id_count + 1) +
                       (event->inherited ? COUNTED_THREADS * scale : 0);
    lru_init(&feed->readings, arena, readings, sizeof(struct reading));
    deferred_init(&feed->deferred, arena, file->events.defers_chains ? WAITING_BYTES * scale : 4 * KIB,
                  (struct deferred_sink){pass_on, feed});
}

/* Time never goes back. An interval without a record has no batch. */
static void advance(struct feed *feed, int64_t time_ns)
{
    struct capture_clock *clock = &feed->clock;
    if (!feed->seal_ns)
        clock->first_ns = time_ns;
    time_ns = LESSER(time_ns, clock->first_ns + SPAN_MAX_NS);
    if (time_ns >= feed->seal_ns) {
        if (feed->seal_ns)
            pipeline_seal(feed->pipeline, clock->now_ns, NULL);
        feed->pipeline->profile_start_ns = time_ns;
        feed->seal_ns = time_ns + feed->interval_ns - (time_ns - clock->first_ns) % feed->interval_ns;
    }
    clock->now_ns = GREATER(clock->now_ns, time_ns);
}

/* With --call-graph lbr, the branch stack is the calls that have not returned. */
static void take_lbr_chain(struct feed *feed, struct sample_record *sample)
{
    size_t count = 0;
    if (sample->branches.count)
        feed->chain[count++] =
            sample->user.count ? call_chain_at(sample->user, 0) : branch_stack_at(&sample->branches, 0).to;
    for (size_t i = 0; i < sample->branches.count && count < RECORD_FRAMES_MAX; i++)
        feed->chain[count++] = branch_stack_at(&sample->branches, i).from + 1; /* as a return address */
    if (count) {
        sample->user = (struct call_chain){(const uint8_t *)feed->chain, count};
        sample->cookie = 0;
    }
    sample->branches.count = 0;
}

/* A precise event states where it happened, and its chain where the interrupt came, a moment later. The
 * address of a guest or a hypervisor means nothing here, nor does one that skid has put on the wrong side of
 * the kernel's entry. */
static void trust_leaf(struct feed *feed, struct sample_record *sample, uint64_t spare[RECORD_FRAMES_MAX])
{
    if (!sample->leaf)
        return;
    bool outside_kernel =
        (feed->pipeline->attributor.kernel.image.start & ~record_word(sample->leaf, sizeof(uint64_t), 0)) >>
        63;
    bool in_kernel = sample->mode == PERF_RECORD_MISC_KERNEL && !outside_kernel;
    struct call_chain *part = in_kernel ? &sample->kernel : &sample->user;
    if (!in_kernel)
        sample->kernel.count = 0;
    if (!in_kernel && sample->mode != PERF_RECORD_MISC_USER) {
        feed->chain[0] = 0;
        sample->state.registers = NULL;
        sample->cookie = 0;
        *part = (struct call_chain){(const uint8_t *)feed->chain, 1};
    } else if (memcmp(part->words, sample->leaf, sizeof(uint64_t)) != 0) {
        part->words = memcpy(spare, part->words, part->count * sizeof(*spare));
        memcpy(spare, sample->leaf, sizeof(*spare));
    }
}

/* As perf reads it, a sample of a group is one of each member that has counted since, with that count as its
 * period. The branches are counted once. */
static void take_group(struct feed *feed, struct record *record, const struct captured_event *sampled)
{
    struct read_values values = record->sample.values;
    for (const uint8_t *member = values.bytes; values.count; values.count--, member += values.stride) {
        uint64_t id = record_word(member, values.stride, values.id_offset);
        const struct captured_event *event = event_list_of_id(&feed->file->events, id);
        if (!event)
            continue;
        uint64_t key = sampled->inherited ? hash_word(hash_word(0, id), record->tid) : id;
        struct reading *last = lru_use(&feed->readings, key);
        if (!last && lru_full(&feed->readings)) {
            lru_remove(&feed->readings, lru_oldest(&feed->readings));
            feed->overflowed = true;
        }
        last = last ? last : lru_add(&feed->readings, key);
        uint64_t value = record_word(member, values.stride, 0);
        record->sample.period =
            value - (value < last->value ? 0 : last->value); /* a thread's id was reused */
        last->value = value;
        if (!record->sample.period)
            continue;
        record->stream = (uint16_t)(event - feed->file->events.at);
        pass_on_or_hold(feed, record);
        record->sample.branches.count = 0;
    }
}

static void take_sample(struct feed *feed, struct record *record, const struct captured_event *event)
{
    uint64_t leaf_chain[RECORD_FRAMES_MAX];
    uint64_t type = event->layout.sample_type;
    if (!(type & PERF_SAMPLE_TID))
        record->pid = record->tid = UINT32_MAX;
    record->cpu = type & PERF_SAMPLE_CPU ? LESSER(record->cpu, WIRE_CPU_UNKNOWN) : WIRE_CPU_UNKNOWN;
    record->stream = (uint16_t)(event - feed->file->events.at);
    if (event->layout.branches.sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
        take_lbr_chain(feed, &record->sample);
    /* A chain is of no use without its thread, and is not needed beside a copy of the stack. */
    if (!(type & PERF_SAMPLE_TID) || record->sample.state.registers)
        record->sample.cookie = 0;
    trust_leaf(feed, &record->sample, leaf_chain);
    if (record->sample.values.id_offset)
        take_group(feed, record, event);
    else
        pass_on_or_hold(feed, record);
}

/* perf 6.1 and later end a capture with each event's total of what its rings lost, in a record without a
 * time. That repeats the kernel's own records, and adds what they had no room left to report. */
static void count_lost(struct feed *feed, const struct record *record, const struct captured_event *event,
                       struct perf_event_header header)
{
    uint64_t *count = header.type == PERF_RECORD_LOST ? &feed->ring_lost
                      : !record->time_ns && event->layout.read_format & PERF_FORMAT_LOST
                          ? &feed->ring_lost_at_end
                          : &feed->pmu_lost;
    if (header.type == PERF_RECORD_LOST || !(header.misc & LOST_BY_FILTER))
        *count = LESSER(*count + LESSER(record->lost, LOST_MAX), LOST_MAX);
    feed->pipeline->books.samples_dropped.count[DROP_KERNEL_RING_FULL] =
        GREATER(feed->ring_lost, feed->ring_lost_at_end) + feed->pmu_lost;
}

static bool is_description(uint32_t type)
{
    return type == TOOL_ATTR || type == TOOL_BUILD_ID || type == TOOL_EVENT_UPDATE || type == TOOL_FEATURE;
}

static void take_sideband(struct feed *feed, struct record *record)
{
    struct build_id id;
    struct pipeline *pipeline = feed->pipeline;
    record->sideband = true;
    /* Such a thread never returns to the code that it left, and its name and mappings are about to go. */
    if (record->kind == RECORD_EXEC || record->kind == RECORD_EXIT)
        deferred_end_wait(&feed->deferred, record->tid);
    if (record->kind == RECORD_BPF && !record->bpf.unloaded)
        captured_programs_load(&feed->programs, record->bpf.id, &pipeline->attributor.kernel, feed->sealer,
                               feed->written);
    if (record->kind != RECORD_MAPPING || captured_mapping_complete(&record->mapping, feed->file, &id))
        pipeline_take(pipeline, record);
    else if (captured_mapping_place(&record->mapping, feed->file, &pipeline->attributor.kernel))
        profile_next_generation(&pipeline->profile);
}

void feed_take(struct feed *feed, const struct captured_event *event, struct perf_event_header header,
               const uint8_t *bytes)
{
    struct books *books = &feed->pipeline->books;
    if (!event) {
        if (header.type == PERF_RECORD_SAMPLE)
            books->samples_dropped.count[DROP_MALFORMED_RECORD]++;
        else if (!feed->file->piped || !is_description(header.type))
            feed->skipped[LESSER(header.type, RECORD_TYPES - 1)]++;
        return;
    }
    struct record record;
    record_decode(&record, &event->layout, bytes, header.size);
    if (record.kind == RECORD_MALFORMED) {
        ++*(header.type == PERF_RECORD_SAMPLE ? &books->samples_dropped.count[DROP_MALFORMED_RECORD]
                                              : &books->sideband_lost);
        return;
    }
    if (record.kind == RECORD_UNUSED) {
        feed->skipped[header.type]++;
        return;
    }
    bool timed = record.time_ns && record.time_ns < (uint64_t)TIME_MAX_NS;
    if (timed)
        advance(feed, (int64_t)record.time_ns);
    record.time_ns = timed || record.kind == RECORD_SAMPLE ? (uint64_t)feed->clock.now_ns : 0;
    if (record.kind == RECORD_SAMPLE)
        take_sample(feed, &record, event);
    else if (record.kind == RECORD_DEFERRED_CHAIN)
        deferred_take_chain(&feed->deferred, &record);
    else if (record.kind == RECORD_LOST)
        count_lost(feed, &record, event, header);
    else if (record.kind == RECORD_THROTTLE)
        pipeline_take(feed->pipeline, &record);
    else
        take_sideband(feed, &record);
}

void feed_finish(struct feed *feed)
{
    deferred_finish(&feed->deferred);
    pipeline_seal(feed->pipeline, feed->clock.now_ns, NULL);
}
