#include "agent/sources/focus/switch_history.h"

#include "agent/pipeline/decode/record.h"

enum {
    UNPUBLISHED_BYTES = 1536 /* the kernel may be writing a record that its head does not show yet */
};

static size_t copy_newest_first(const struct ring *ring, uint8_t *scratch)
{
    uint32_t head = (uint32_t)ring_head(ring);
    size_t size = LESSER(-head, ring->size);
    const uint8_t *view = ring_view(ring, head, size, scratch);
    memmove(scratch, view, size);
    size_t overwritten = head - (uint32_t)ring_head(ring) + UNPUBLISHED_BYTES;
    return LESSER(size, ring->size - LESSER(overwritten, ring->size));
}

/* Stops at the first switch that is not after the time, or else leaves the oldest. */
static bool walk(const uint8_t *bytes, size_t size, bool was_cut, uint64_t time_ns, struct past_switch *found)
{
    struct perf_event_header header;
    size_t switches = 0;
    for (size_t at = 0; size - at >= sizeof(header); at += header.size) {
        memcpy(&header, bytes + at, sizeof(header));
        if (header.size < 2 * sizeof(header) || header.size > size - at)
            break;
        if (header.type == PERF_RECORD_SAMPLE && switches && found->is_out) {
            found->sample = bytes + at;
            found->sample_bytes = header.size;
        }
        if (header.type != PERF_RECORD_SWITCH)
            continue;
        if (switches && found->time_ns <= time_ns)
            break;
        bool is_out = header.misc & PERF_RECORD_MISC_SWITCH_OUT;
        if (switches && is_out && was_cut && size - at < UNPUBLISHED_BYTES) /* its sample may be gone */
            break;
        *found =
            (struct past_switch){record_word(bytes + at, header.size, header.size - sizeof(uint64_t)), is_out,
                                 header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT, .is_last = !switches++};
    }
    return switches;
}

bool switch_history_find(const struct ring *ring, uint8_t *scratch, uint64_t time_ns, uint32_t dice,
                         struct past_switch *found)
{
    size_t size = copy_newest_first(ring, scratch);
    bool was_cut = size < -(uint32_t)ring_head(ring);
    if (!walk(scratch, size, was_cut, time_ns, found))
        return false;
    if (found->time_ns <= time_ns)
        return true;
    struct past_switch newest = *found;
    walk(scratch, size, was_cut, UINT64_MAX, &newest);
    uint64_t span_ns = newest.time_ns - found->time_ns;
    return walk(scratch, size, was_cut, found->time_ns + (span_ns ? dice % span_ns : 0), found);
}
