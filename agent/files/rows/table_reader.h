/* Reads unwind tables from a file through one small window. The file is never mapped, so one that shrinks
 * gives a failed cursor and not a signal. */
#pragma once

#include "agent/files/rows/row.h"

enum {
    TABLE_WINDOW_BYTES = 4096,
    TABLE_PIVOTS = 256,
};

struct table_reader {
    const struct machine *machine;
    int fd;
    uint64_t offset; /* of the window */
    size_t size;
    size_t ahead_bytes; /* the least that is read at a time */
    uint64_t effort;    /* so far, in views */
    uint8_t window[TABLE_WINDOW_BYTES];
};

/* Pairs of 32-bit words, in the order of the first, which is a function's address less `base`. */
struct sorted_index {
    uint64_t offset;
    uint64_t base;
    uint32_t count;
    bool is_self_relative; /* or less the word's own, in 31 bits. `base` is then the address of the index */
};

struct found_pair {
    uint32_t position;
    int32_t value; /* its second word */
};

static inline int32_t table_self_relative(uint32_t word)
{
    return (int32_t)(word << 1) >> 1;
}

void table_reader_start(struct table_reader *reader, int fd);

static inline bool table_reader_holds(const struct table_reader *reader, uint64_t offset, size_t size)
{
    uint64_t skipped = offset - reader->offset;
    return skipped <= reader->size && size <= reader->size - skipped;
}

/* Valid until the next call. It is shorter than `size` where the file ends. */
struct cursor table_reader_view(struct table_reader *reader, uint64_t offset, size_t size);

/* Finds the last pair at or below an address. The pivots, zeros at first, keep the
 * top of the search, so that most take one read. Returns 0, -ENOENT, or -EBADMSG if the file ends early. */
int table_reader_search(struct table_reader *reader, const struct sorted_index *index,
                        uint32_t pivots[TABLE_PIVOTS], uint64_t address, struct found_pair *found);

/* LEB128. A signed number comes in two's complement, so that sums of hostile ones merely wrap. */
uint64_t cursor_leb(struct cursor *cursor, bool is_signed);

/* A number of 1, 2, 4 or 8 bytes, in the same way. */
uint64_t cursor_sized(struct cursor *cursor, size_t size, bool is_signed);
