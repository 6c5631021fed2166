#include "agent/replay/sorter.h"

#include <errno.h>
#include <fcntl.h>

#include "agent/linux/small_file.h"

enum {
    STRETCHES_MAX = 2048,
    /* A merge empties every window, so small rounds are taken several at a time. */
    MERGE_STRETCHES = 32,
    MERGE_BYTES = 1 << 20,
    TICK_BYTES = 1 << 18,
    /* With no sideband among them, samples may pass one another by this much, which spares most turns. */
    SLACK_NS = 10 * NS_PER_MS,
};

struct stretch {
    uint64_t time_ns; /* of the record at `at` */
    uint64_t at;
    uint64_t end;
    struct window window;
    bool inflated;
};

void sorter_init(struct sorter *sorter, struct arena *arena, const struct perf_file *file, size_t pool_bytes)
{
    *sorter = (struct sorter){
        .file = file,
        .plain = {file->input.fd, {.capacity = WINDOW_BYTES}, file->data_start, file->data_end},
        .inflated = {.fd = -1, .window.capacity = file->compression_window ? WINDOW_BYTES : 0},
        .pool_bytes = pool_bytes};
    sorter->plain.window.bytes = arena_take(arena, WINDOW_BYTES);
    sorter->inflated.window.bytes = arena_take(arena, sorter->inflated.window.capacity);
    sorter->stretches = ARENA_ARRAY(arena, struct stretch, STRETCHES_MAX);
    sorter->heap = ARENA_ARRAY(arena, uint16_t, STRETCHES_MAX);
    sorter->pool = arena_take(arena, pool_bytes);
    inflater_init(&sorter->inflater, arena, file->compression_window);
}

/* 0 for a record that has none, as those have that perf makes up at the start: they go first. Where only
 * samples have times, the file's own order is all there is. */
static inline uint64_t time_of(const struct captured_event *event, struct perf_event_header header,
                               const uint8_t *bytes)
{
    if (!event || event->layout.no_sample_id || !(event->layout.sample_type & PERF_SAMPLE_TIME))
        return 0;
    uint64_t time_ns = record_word(bytes, header.size, record_time_offset(&event->layout, header));
    return time_ns == UINT64_MAX ? 0 : time_ns;
}

static inline void tick(struct sorter *sorter, size_t bytes)
{
    sorter->unticked_bytes += bytes;
    if (sorter->unticked_bytes < TICK_BYTES || sorter->result < 0)
        return;
    sorter->unticked_bytes = 0;
    uint64_t scanned = sorter->plain.at - sorter->file->data_start;
    sorter->result = sorter->sink.tick(
        sorter->sink.context, scanned - (sorter->inflated.fd < 0 ? sorter->pending_bytes : 0), sorter->error);
}

static inline bool is_before(const struct sorter *sorter, uint16_t a, uint16_t b)
{
    uint64_t a_ns = sorter->stretches[a].time_ns;
    uint64_t b_ns = sorter->stretches[b].time_ns;
    return a_ns < b_ns || (a_ns == b_ns && a < b);
}

static inline void sift_down(struct sorter *sorter, uint32_t place, uint32_t count)
{
    uint16_t *heap = sorter->heap;
    uint16_t moving = heap[place];
    for (uint32_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && is_before(sorter, heap[child + 1], heap[child]);
        if (!is_before(sorter, heap[child], moving))
            break;
        heap[place] = heap[child];
    }
    heap[place] = moving;
}

/* A record too large for the stretch's window borrows that of a scan, which reads again what it loses. The
 * plain one is not free while a compressed record is being inflated from it. */
static inline const uint8_t *read_head(struct sorter *sorter, struct stretch *stretch,
                                       struct perf_event_header *header)
{
    int fd = stretch->inflated ? sorter->inflated.fd : sorter->plain.fd;
    const uint8_t *bytes = window_record(&stretch->window, fd, stretch->at, stretch->end, header);
    if (bytes)
        return bytes;
    struct window *spare =
        sorter->file->compression_window ? &sorter->inflated.window : &sorter->plain.window;
    spare->size = 0;
    bytes = window_record(spare, fd, stretch->at, LESSER(stretch->end, stretch->at + header->size), header);
    spare->size = 0;
    if (!bytes)
        sorter->result = error_set(sorter->error, EIO, "%s changed, or could not be read, during the replay",
                                   sorter->file->input.name);
    return bytes;
}

/* Hands on the stretch's first record, and those after it that are no later than `until_ns`. */
static void drain(struct sorter *sorter, struct stretch *stretch, uint64_t until_ns)
{
    for (bool first = true; stretch->at < stretch->end && sorter->result == 0; first = false) {
        struct perf_event_header header;
        const uint8_t *bytes = read_head(sorter, stretch, &header);
        if (!bytes)
            return;
        const struct captured_event *event = event_list_of_record(&sorter->file->events, header, bytes);
        if (!first && (stretch->time_ns = time_of(event, header, bytes)) >= until_ns)
            return;
        sorter->sink.take(sorter->sink.context, event, header, bytes);
        stretch->at += header.size;
        sorter->pending_bytes -= header.size;
        tick(sorter, header.size);
    }
}

/* Drops the stretches that are done, and frees the disk space of what was inflated before the rest. */
static void tidy(struct sorter *sorter)
{
    uint64_t needed = sorter->inflated.at;
    uint32_t kept = 0;
    for (const struct stretch *stretch = sorter->stretches; stretch < sorter->stretches + sorter->count;
         stretch++) {
        if (stretch->at == stretch->end)
            continue;
        needed = stretch->inflated ? LESSER(needed, stretch->at) : needed;
        sorter->stretches[kept++] = *stretch;
    }
    sorter->count = kept;
    sorter->open = false;
    sorter->merged_at_bytes = sorter->pending_bytes;
    if (needed >= MERGE_BYTES)
        fallocate(sorter->inflated.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  (off_t)(needed / MERGE_BYTES * MERGE_BYTES));
}

/* Hands on what is no later than the limit, and stops early once only `keep` stretches are left. Returns the
 * last time that it came to. */
static uint64_t merge(struct sorter *sorter, uint64_t limit_ns, uint32_t keep)
{
    uint32_t count = sorter->count;
    uint32_t share = count ? (uint32_t)LESSER(sorter->pool_bytes / count, WINDOW_BYTES) : 0;
    for (uint32_t i = 0; i < count; i++) {
        sorter->stretches[i].window =
            (struct window){.bytes = sorter->pool + (size_t)i * share, .capacity = share};
        sorter->heap[i] = (uint16_t)i;
    }
    for (uint32_t i = count / 2; i-- > 0;)
        sift_down(sorter, i, count);
    uint64_t reached_ns = 0;
    while (count > keep && sorter->result == 0 && sorter->stretches[sorter->heap[0]].time_ns <= limit_ns) {
        struct stretch *first = &sorter->stretches[sorter->heap[0]];
        uint64_t until_ns = limit_ns;
        for (uint32_t i = 1; i < LESSER(count, 3); i++)
            until_ns = LESSER(until_ns, sorter->stretches[sorter->heap[i]].time_ns);
        if (first->time_ns > sorter->sideband_ns)
            until_ns += LESSER(limit_ns - until_ns, SLACK_NS);
        reached_ns = first->time_ns;
        drain(sorter, first, until_ns);
        if (first->at == first->end)
            sorter->heap[0] = sorter->heap[--count];
        sift_down(sorter, 0, count);
    }
    tidy(sorter);
    return reached_ns;
}

static inline bool continues(const struct sorter *sorter, const struct order_source *source, uint64_t time_ns)
{
    const struct stretch *last = &sorter->stretches[sorter->count - sorter->open];
    return sorter->open && time_ns >= sorter->stretch_ns && last->end == source->at &&
           last->inflated == (source == &sorter->inflated);
}

static inline void note_record(struct sorter *sorter, const struct order_source *source,
                               struct perf_event_header header, const uint8_t *bytes)
{
    uint64_t time_ns = time_of(event_list_of_record(&sorter->file->events, header, bytes), header, bytes);
    sorter->late += time_ns && time_ns < sorter->forced_ns;
    if (!continues(sorter, source, time_ns)) {
        if (sorter->count == STRETCHES_MAX)
            sorter->forced_ns = merge(sorter, UINT64_MAX, STRETCHES_MAX / 2);
        if (sorter->result < 0)
            return;
        sorter->stretches[sorter->count++] =
            (struct stretch){.time_ns = time_ns, .at = source->at, .inflated = source == &sorter->inflated};
        sorter->open = true;
    }
    sorter->stretches[sorter->count - 1].end = source->at + header.size;
    sorter->pending_bytes += header.size;
    sorter->stretch_ns = time_ns;
    sorter->latest_ns = GREATER(sorter->latest_ns, time_ns);
    if (header.type != PERF_RECORD_SAMPLE)
        sorter->sideband_ns = GREATER(sorter->sideband_ns, time_ns);
}

static void end_round(struct sorter *sorter)
{
    if (sorter->count >= MERGE_STRETCHES || sorter->pending_bytes - sorter->merged_at_bytes >= MERGE_BYTES)
        merge(sorter, sorter->round_ns, 0);
    sorter->round_ns = sorter->latest_ns;
}

/* Scans up to the source's end, a record that is not whole, or a compressed one, whose data it
 * then returns. */
static struct cursor scan(struct sorter *sorter, struct order_source *source)
{
    while (source->at < source->end && sorter->result == 0 && sorter->end == SORTER_WHOLE) {
        struct perf_event_header header;
        const uint8_t *bytes = window_record(&source->window, source->fd, source->at, source->end, &header);
        if (!bytes) {
            if (source->end - source->at >= GREATER(header.size, sizeof(header)))
                sorter->end = SORTER_DAMAGED;
            break;
        }
        uint64_t size = header.size;
        if (header.type < TOOL_ATTR) {
            note_record(sorter, source, header, bytes);
        } else if (header.type == TOOL_FINISHED_ROUND) {
            end_round(sorter);
        } else {
            struct cursor compressed = perf_file_compressed(header, bytes);
            if (!compressed.failed && source == &sorter->plain) {
                source->at += size;
                return compressed;
            }
            size = perf_file_record_bytes(header, bytes);
            sorter->sink.take(sorter->sink.context, NULL, header, bytes);
        }
        source->at += size;
        tick(sorter, header.size);
    }
    return (struct cursor){.failed = true};
}

/* The pool is free between merges. */
static void inflate(struct sorter *sorter, struct cursor compressed)
{
    if (sorter->inflated.fd < 0 && (sorter->inflated.fd = scratch_open(sorter->error)) < 0)
        sorter->result = sorter->inflated.fd;
    for (long size = WINDOW_BYTES;
         size == WINDOW_BYTES && sorter->result == 0 && sorter->end == SORTER_WHOLE;) {
        size = inflater_step(&sorter->inflater, &compressed, sorter->pool, WINDOW_BYTES);
        if (size < 0) {
            sorter->end = SORTER_DAMAGED;
            return;
        }
        sorter->result = scratch_append(sorter->inflated.fd, sorter->pool, (size_t)size, sorter->error);
        sorter->inflated.end += (uint64_t)size;
        scan(sorter, &sorter->inflated);
    }
}

int sorter_run(struct sorter *sorter, struct sorter_sink sink, struct error *error)
{
    sorter->sink = sink;
    sorter->error = error;
    sorter->unticked_bytes = TICK_BYTES;
    for (struct cursor compressed; !(compressed = scan(sorter, &sorter->plain)).failed;)
        inflate(sorter, compressed);
    if (sorter->end == SORTER_WHOLE &&
        (sorter->plain.at != sorter->plain.end || sorter->inflated.at != sorter->inflated.end))
        sorter->end = SORTER_TRUNCATED;
    merge(sorter, UINT64_MAX, 0);
    file_close(&sorter->inflated.fd);
    return sorter->result;
}
