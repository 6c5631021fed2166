/* The decode stage: turns the bytes of one perf record into a struct. */
#pragma once

#include "agent/linux/perf_record.h"

void record_decode(struct record *record, const struct record_layout *layout, const uint8_t *bytes,
                   size_t size);

/* Where in a record its time lies, if it has one. */
size_t record_time_offset(const struct record_layout *layout, struct perf_event_header header);

/* The word at that offset, or 0 if the record ends before it does. */
static inline uint64_t record_word(const uint8_t *bytes, size_t size, size_t offset)
{
    struct cursor cursor = cursor_over(bytes, size);
    cursor_take(&cursor, offset);
    return cursor_u64(&cursor);
}

/* The bytes that those fields take in a record, if each is one word. */
size_t record_words_for(uint64_t sample_type, uint64_t fields);

/* What a record means for a thread, told from its header and the two words after it. */
unsigned record_fate(struct perf_event_header header, uint64_t first, uint64_t second, uint32_t pid,
                     uint32_t tid);
