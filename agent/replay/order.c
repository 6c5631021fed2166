#include "agent/replay/order.h"

#include <errno.h>
#include <fcntl.h>

#include "agent/linux/files.h"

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

void order_init(struct order *order, struct arena *arena, const struct perf_file *file, size_t pool_bytes)
{
    *order = (struct order){
        .file = file,
        .plain = {file->input.fd, {.capacity = WINDOW_BYTES}, file->data_start, file->data_end},
        .inflated = {.fd = -1, .window.capacity = file->compression_window ? WINDOW_BYTES : 0},
        .pool_bytes = pool_bytes};
    order->plain.window.bytes = arena_take(arena, WINDOW_BYTES);
    order->inflated.window.bytes = arena_take(arena, order->inflated.window.capacity);
    order->stretches = ARENA_ARRAY(arena, struct stretch, STRETCHES_MAX);
    order->heap = ARENA_ARRAY(arena, uint16_t, STRETCHES_MAX);
    order->pool = arena_take(arena, pool_bytes);
    inflater_init(&order->inflater, arena, file->compression_window);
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

static inline void tick(struct order *order, size_t bytes)
{
    order->unticked_bytes += bytes;
    if (order->unticked_bytes < TICK_BYTES || order->result < 0)
        return;
    order->unticked_bytes = 0;
    uint64_t scanned = order->plain.at - order->file->data_start;
    order->result = order->sink.tick(
        order->sink.context, scanned - (order->inflated.fd < 0 ? order->pending_bytes : 0), order->error);
}

static inline bool is_before(const struct order *order, uint16_t a, uint16_t b)
{
    uint64_t a_ns = order->stretches[a].time_ns;
    uint64_t b_ns = order->stretches[b].time_ns;
    return a_ns < b_ns || (a_ns == b_ns && a < b);
}

static inline void sift_down(struct order *order, uint32_t place, uint32_t count)
{
    uint16_t *heap = order->heap;
    uint16_t moving = heap[place];
    for (uint32_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && is_before(order, heap[child + 1], heap[child]);
        if (!is_before(order, heap[child], moving))
            break;
        heap[place] = heap[child];
    }
    heap[place] = moving;
}

/* A record too large for the stretch's window borrows that of a scan, which reads again what it loses. The
 * plain one is not free while a compressed record is being inflated from it. */
static inline const uint8_t *read_head(struct order *order, struct stretch *stretch,
                                       struct perf_event_header *header)
{
    int fd = stretch->inflated ? order->inflated.fd : order->plain.fd;
    const uint8_t *bytes = window_record(&stretch->window, fd, stretch->at, stretch->end, header);
    if (bytes)
        return bytes;
    struct window *spare = order->file->compression_window ? &order->inflated.window : &order->plain.window;
    spare->size = 0;
    bytes = window_record(spare, fd, stretch->at, LESSER(stretch->end, stretch->at + header->size), header);
    spare->size = 0;
    if (!bytes)
        order->result = error_set(order->error, EIO, "%s changed, or could not be read, during the replay",
                                  order->file->input.name);
    return bytes;
}

/* Hands on the stretch's first record, and those after it that are no later than `until_ns`. */
static void drain(struct order *order, struct stretch *stretch, uint64_t until_ns)
{
    for (bool first = true; stretch->at < stretch->end && order->result == 0; first = false) {
        struct perf_event_header header;
        const uint8_t *bytes = read_head(order, stretch, &header);
        if (!bytes)
            return;
        const struct captured_event *event = event_list_of_record(&order->file->events, header, bytes);
        if (!first && (stretch->time_ns = time_of(event, header, bytes)) >= until_ns)
            return;
        order->sink.take(order->sink.context, event, header, bytes);
        stretch->at += header.size;
        order->pending_bytes -= header.size;
        tick(order, header.size);
    }
}

/* Drops the stretches that are done, and frees the disk space of what was inflated before the rest. */
static void tidy(struct order *order)
{
    uint64_t needed = order->inflated.at;
    uint32_t kept = 0;
    for (const struct stretch *stretch = order->stretches; stretch < order->stretches + order->count;
         stretch++) {
        if (stretch->at == stretch->end)
            continue;
        needed = stretch->inflated ? LESSER(needed, stretch->at) : needed;
        order->stretches[kept++] = *stretch;
    }
    order->count = kept;
    order->open = false;
    order->merged_at_bytes = order->pending_bytes;
    if (needed >= MERGE_BYTES)
        fallocate(order->inflated.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  (off_t)(needed / MERGE_BYTES * MERGE_BYTES));
}

/* Hands on what is no later than the limit, and stops early once only `keep` stretches are left. Returns the
 * last time that it came to. */
static uint64_t merge(struct order *order, uint64_t limit_ns, uint32_t keep)
{
    uint32_t count = order->count;
    uint32_t share = count ? (uint32_t)LESSER(order->pool_bytes / count, WINDOW_BYTES) : 0;
    for (uint32_t i = 0; i < count; i++) {
        order->stretches[i].window =
            (struct window){.bytes = order->pool + (size_t)i * share, .capacity = share};
        order->heap[i] = (uint16_t)i;
    }
    for (uint32_t i = count / 2; i-- > 0;)
        sift_down(order, i, count);
    uint64_t reached_ns = 0;
    while (count > keep && order->result == 0 && order->stretches[order->heap[0]].time_ns <= limit_ns) {
        struct stretch *first = &order->stretches[order->heap[0]];
        uint64_t until_ns = limit_ns;
        for (uint32_t i = 1; i < LESSER(count, 3); i++)
            until_ns = LESSER(until_ns, order->stretches[order->heap[i]].time_ns);
        if (first->time_ns > order->sideband_ns)
            until_ns += LESSER(limit_ns - until_ns, SLACK_NS);
        reached_ns = first->time_ns;
        drain(order, first, until_ns);
        if (first->at == first->end)
            order->heap[0] = order->heap[--count];
        sift_down(order, 0, count);
    }
    tidy(order);
    return reached_ns;
}

static inline bool continues(const struct order *order, const struct order_source *source, uint64_t time_ns)
{
    const struct stretch *last = &order->stretches[order->count - order->open];
    return order->open && time_ns >= order->stretch_ns && last->end == source->at &&
           last->inflated == (source == &order->inflated);
}

static inline void note_record(struct order *order, const struct order_source *source,
                               struct perf_event_header header, const uint8_t *bytes)
{
    uint64_t time_ns = time_of(event_list_of_record(&order->file->events, header, bytes), header, bytes);
    order->late += time_ns && time_ns < order->forced_ns;
    if (!continues(order, source, time_ns)) {
        if (order->count == STRETCHES_MAX)
            order->forced_ns = merge(order, UINT64_MAX, STRETCHES_MAX / 2);
        if (order->result < 0)
            return;
        order->stretches[order->count++] =
            (struct stretch){.time_ns = time_ns, .at = source->at, .inflated = source == &order->inflated};
        order->open = true;
    }
    order->stretches[order->count - 1].end = source->at + header.size;
    order->pending_bytes += header.size;
    order->stretch_ns = time_ns;
    order->latest_ns = GREATER(order->latest_ns, time_ns);
    if (header.type != PERF_RECORD_SAMPLE)
        order->sideband_ns = GREATER(order->sideband_ns, time_ns);
}

static void end_round(struct order *order)
{
    if (order->count >= MERGE_STRETCHES || order->pending_bytes - order->merged_at_bytes >= MERGE_BYTES)
        merge(order, order->round_ns, 0);
    order->round_ns = order->latest_ns;
}

/* Scans up to the source's end, a record that is not whole, or a compressed one, whose data it
 * then returns. */
static struct cursor scan(struct order *order, struct order_source *source)
{
    while (source->at < source->end && order->result == 0 && order->end == ORDER_WHOLE) {
        struct perf_event_header header;
        const uint8_t *bytes = window_record(&source->window, source->fd, source->at, source->end, &header);
        if (!bytes) {
            if (source->end - source->at >= GREATER(header.size, sizeof(header)))
                order->end = ORDER_DAMAGED;
            break;
        }
        uint64_t size = header.size;
        if (header.type < TOOL_ATTR) {
            note_record(order, source, header, bytes);
        } else if (header.type == TOOL_FINISHED_ROUND) {
            end_round(order);
        } else {
            struct cursor compressed = perf_file_compressed(header, bytes);
            if (!compressed.failed && source == &order->plain) {
                source->at += size;
                return compressed;
            }
            size = perf_file_record_bytes(header, bytes);
            order->sink.take(order->sink.context, NULL, header, bytes);
        }
        source->at += size;
        tick(order, header.size);
    }
    return (struct cursor){.failed = true};
}

/* The pool is free between merges. */
static void inflate(struct order *order, struct cursor compressed)
{
    if (order->inflated.fd < 0 && (order->inflated.fd = scratch_open(order->error)) < 0)
        order->result = order->inflated.fd;
    for (long size = WINDOW_BYTES; size == WINDOW_BYTES && order->result == 0 && order->end == ORDER_WHOLE;) {
        size = inflater_step(&order->inflater, &compressed, order->pool, WINDOW_BYTES);
        if (size < 0) {
            order->end = ORDER_DAMAGED;
            return;
        }
        order->result = scratch_append(order->inflated.fd, order->pool, (size_t)size, order->error);
        order->inflated.end += (uint64_t)size;
        scan(order, &order->inflated);
    }
}

int order_run(struct order *order, struct order_sink sink, struct error *error)
{
    order->sink = sink;
    order->error = error;
    order->unticked_bytes = TICK_BYTES;
    for (struct cursor compressed; !(compressed = scan(order, &order->plain)).failed;)
        inflate(order, compressed);
    if (order->end == ORDER_WHOLE &&
        (order->plain.at != order->plain.end || order->inflated.at != order->inflated.end))
        order->end = ORDER_TRUNCATED;
    merge(order, UINT64_MAX, 0);
    file_close(&order->inflated.fd);
    return order->result;
}
