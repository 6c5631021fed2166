#include "agent/sources/samples/ring_merge.h"

enum {
    SCRATCH_BYTES = 8192, /* past the longest record that the agent asks for: a mapping of a PATH_MAX path */
    SAMPLE_ROOM = 1200,   /* a ring with less room than this may have refused a record */
    SIDEBAND_ROOM = 576,
};

void ring_merge_init(struct ring_merge *merge, struct arena *arena, size_t count, size_t stack_bytes)
{
    merge->stack_bytes = stack_bytes;
    merge->count = count;
    merge->readers = ARENA_ARRAY(arena, struct ring_reader, count);
    merge->heap = arena_take(arena, count * sizeof(void *));
    merge->scratch = arena_take(arena, SCRATCH_BYTES + stack_bytes);
}

/* Whether the reader's next record belongs to this round. One that was already there in the last round
 * always does, so that a clock which disagrees with the kernel's (a time namespace) cannot block a ring. */
static bool peek(struct ring_reader *reader, int64_t now_ns)
{
    const struct ring *ring = &reader->ring;
    if (ring->tail == reader->head)
        return false;
    struct perf_event_header header = ring_header(ring, ring->tail);
    reader->next_ns = ring_word(ring, ring->tail + record_time_offset(&reader->layout, header));
    return reader->next_ns <= (uint64_t)now_ns || ring->tail < reader->previous_head;
}

static void sift_down(struct ring_reader **heap, size_t count, size_t parent)
{
    for (size_t child; (child = 2 * parent + 1) < count; parent = child) {
        child += child + 1 < count && heap[child + 1]->next_ns < heap[child]->next_ns;
        if (heap[parent]->next_ns <= heap[child]->next_ns)
            return;
        struct ring_reader *swapped = heap[parent];
        heap[parent] = heap[child];
        heap[child] = swapped;
    }
}

static void take_differences(struct ring_reader *reader, struct record *record)
{
    for (size_t i = 0; record->kind == RECORD_SAMPLE && i < reader->layout.read_count; i++) {
        uint64_t total = record->sample.reads[i];
        record->sample.reads[i] = reader->missed ? 0 : total - reader->reads[i];
        reader->reads[i] = total;
    }
    reader->missed = record->kind != RECORD_SAMPLE; /* a loss, or a pause for throttling */
}

static bool tells_of_tasks(const struct ring_reader *reader)
{
    return reader->sideband && !reader->audit && reader->ring.control;
}

static void end_crowded(struct ring_reader *reader, uint64_t time_ns, record_handler *handle, void *context)
{
    struct record record = {.kind = RECORD_GAP, .time_ns = time_ns, .sideband = true};
    if (reader->skipped) {
        record.kind = RECORD_LOST;
        record.lost = reader->skipped;
        reader->ring.tail = reader->head = reader->skipped_end;
        ring_release(&reader->ring);
    }
    handle(context, &record);
}

/* The kernel dates its report by the next record that fits, and the loss began after the one before. */
static void foretell_loss(const struct ring_reader *reader, record_handler *handle, void *context)
{
    const struct ring *ring = &reader->ring;
    if (tells_of_tasks(reader) && ring->tail != reader->head &&
        ring_header(ring, ring->tail).type == PERF_RECORD_LOST)
        handle(context, &(struct record){.kind = RECORD_GAP, .sideband = true});
}

static void consume(struct ring_merge *merge, struct ring_reader *reader, record_handler *handle,
                    void *context)
{
    struct ring *ring = &reader->ring;
    size_t size = ring_header(ring, ring->tail).size;
    struct record record = {.kind = RECORD_MALFORMED};
    if (size < sizeof(struct perf_event_header) || size > reader->head - ring->tail)
        size = reader->head - ring->tail;
    else if (size <= SCRATCH_BYTES + merge->stack_bytes)
        record_decode(&record, &reader->layout, ring_view(ring, ring->tail, size, merge->scratch), size);
    take_differences(reader, &record);
    /* Such a task has given up its memory. */
    if (record.kind == RECORD_SAMPLE && (!record.sample.user.count || record_is_exiting(&record))) {
        record.sample.user.count = 0;
        record.sample.state.registers = NULL;
    }
    record.stream = reader->stream;
    record.cpu = reader->cpu;
    record.sideband = reader->sideband;
    ring->tail += size;
    merge->current = reader;
    handle(context, &record);
    ring_release(ring);
    if (reader->sideband && reader->crowded && ring->tail == reader->head)
        end_crowded(reader, record.time_ns, handle, context);
    foretell_loss(reader, handle, context);
}

/* Ends the reader's round early. What is left out is counted, with any loss that it reports. */
static void apply_ration(struct ring_reader *reader, uint32_t ration)
{
    const struct ring *ring = &reader->ring;
    uint64_t at = ring->tail;
    for (; ration && at < reader->head; ration--)
        at += GREATER(ring_header(ring, at).size, 8);
    if (at >= reader->head)
        return;
    reader->skipped_end = reader->head;
    reader->head = at;
    reader->crowded = true;
    for (struct perf_event_header header; at < reader->skipped_end; at += GREATER(header.size, 8)) {
        header = ring_header(ring, at);
        reader->skipped += header.type == PERF_RECORD_LOST ? ring_word(ring, at + 16) : 1;
    }
}

void ring_merge_round(struct ring_merge *merge, int64_t now_ns, record_handler *handle, void *context)
{
    size_t count = 0;
    for (struct ring_reader *reader = merge->readers; reader < merge->readers + merge->count; reader++) {
        if (!reader->ring.control)
            continue;
        reader->previous_head = reader->head;
        reader->head = ring_head(&reader->ring);
        size_t room = reader->ring.size - (reader->head - reader->ring.tail);
        size_t sample_room =
            (reader->layout.branches.sample_type ? 2 * SAMPLE_ROOM : SAMPLE_ROOM) + merge->stack_bytes;
        reader->crowded = room < (reader->sideband ? SIDEBAND_ROOM : sample_room);
        reader->owes_report =
            reader->crowded || (reader->owes_report && reader->head == reader->previous_head);
        reader->skipped = 0;
        if (merge->ration && tells_of_tasks(reader))
            apply_ration(reader, merge->ration);
        merge->current = reader;
        foretell_loss(reader, handle, context);
        if (peek(reader, now_ns))
            merge->heap[count++] = reader;
    }
    for (size_t i = count / 2; i-- > 0;)
        sift_down(merge->heap, count, i);
    while (count) {
        consume(merge, merge->heap[0], handle, context);
        if (!peek(merge->heap[0], now_ns))
            merge->heap[0] = merge->heap[--count];
        sift_down(merge->heap, count, 0);
    }
}

bool ring_merge_owes_report(const struct ring_merge *merge)
{
    for (const struct ring_reader *reader = merge->readers; reader < merge->readers + merge->count; reader++)
        if (reader->ring.control && !reader->sideband && reader->owes_report)
            return true;
    return false;
}

unsigned ring_merge_look_ahead(const struct ring_merge *merge, uint32_t pid, uint32_t tid)
{
    unsigned fates = 0;
    for (const struct ring_reader *reader = merge->readers; reader < merge->readers + merge->count;
         reader++) {
        const struct ring *ring = &reader->ring;
        if (!tells_of_tasks(reader))
            continue;
        if (reader->crowded || ring->size - (ring_head(ring) - ring->tail) < SIDEBAND_ROOM)
            fates |= TASK_UNSEEN;
        struct perf_event_header header;
        for (uint64_t at = ring->tail, head = ring_head(ring); at < head; at += GREATER(header.size, 8)) {
            header = ring_header(ring, at);
            fates |= record_fate(header, ring_word(ring, at + 8), ring_word(ring, at + 16), pid, tid);
        }
    }
    return fates;
}

void ring_merge_peek_mappings(const struct ring_merge *merge, uint32_t pid, range_visitor *visit,
                              void *context)
{
    for (const struct ring_reader *reader = merge->readers; reader < merge->readers + merge->count;
         reader++) {
        const struct ring *ring = &reader->ring;
        if (!tells_of_tasks(reader))
            continue;
        struct perf_event_header header;
        for (uint64_t at = ring->tail, head = ring_head(ring); at < head; at += GREATER(header.size, 8)) {
            header = ring_header(ring, at);
            if (header.type == PERF_RECORD_MMAP2 && (uint32_t)ring_word(ring, at + 8) == pid)
                visit(context, ring_word(ring, at + 16), ring_word(ring, at + 24));
        }
    }
}

bool ring_merge_peek_loads(struct ring_merge *merge, void (*visit)(void *context, uint32_t id), void *context)
{
    bool unread = false;
    for (struct ring_reader *reader = merge->readers; reader < merge->readers + merge->count; reader++) {
        const struct ring *ring = &reader->ring;
        if (!reader->audit || !ring->control)
            continue;
        uint64_t at = GREATER(reader->peeked, ring->tail);
        reader->peeked = ring_head(ring);
        unread |= reader->peeked != ring->tail;
        for (struct perf_event_header header; at < reader->peeked; at += GREATER(header.size, 8)) {
            header = ring_header(ring, at);
            uint64_t word = ring_word(ring, at + 8); /* what happened, flags, and the id */
            if (header.type == PERF_RECORD_BPF_EVENT && (uint16_t)word == PERF_BPF_EVENT_PROG_LOAD)
                visit(context, (uint32_t)(word >> 32));
        }
    }
    return unread;
}
