#include "agent/files/rows/table_reader.h"

#include <errno.h>
#include <unistd.h>

#include "agent/linux/breather.h"

enum {
    PAIR_BYTES = 8,
    USUAL_BYTES = 384, /* holds nearly any function's entry */
    READ_EFFORT = 24,  /* a system call takes about as long as so many views and their decoding */
    FEW_PAIRS = 128,   /* reading these costs less than one more pivot does */
};

void table_reader_start(struct table_reader *reader, int fd)
{
    reader->fd = fd;
    reader->size = 0;
    reader->ahead_bytes = USUAL_BYTES;
}

struct cursor table_reader_view(struct table_reader *reader, uint64_t offset, size_t size)
{
    uint64_t skipped = offset - reader->offset;
    reader->effort++;
    if (!table_reader_holds(reader, offset, size)) {
        reader->effort += READ_EFFORT;
        size_t wanted = LESSER(GREATER(size, reader->ahead_bytes), sizeof(reader->window));
        breather_pause();
        ssize_t got = pread(reader->fd, reader->window, wanted, (off_t)offset);
        reader->offset = offset;
        reader->size = got < 0 ? 0 : (size_t)got;
        skipped = 0;
    }
    return cursor_over(reader->window + skipped, LESSER(size, reader->size - skipped));
}

static uint32_t word_at(const uint8_t *pairs, size_t position)
{
    uint32_t word;
    memcpy(&word, pairs + position * sizeof(word), sizeof(word));
    return word;
}

static int32_t key_of(const struct sorted_index *index, uint32_t word, uint64_t position)
{
    return (int32_t)(index->is_self_relative ? (uint32_t)table_self_relative(word) + position * PAIR_BYTES
                                             : word);
}

int table_reader_search(struct table_reader *reader, const struct sorted_index *index,
                        uint32_t pivots[TABLE_PIVOTS], uint64_t address, struct found_pair *found)
{
    int64_t wanted = (int64_t)(address - index->base);
    uint64_t first = 0;
    size_t count = index->count;
    for (size_t node = 1; count > (node < TABLE_PIVOTS ? FEW_PAIRS : TABLE_WINDOW_BYTES / PAIR_BYTES);) {
        size_t half = count / 2;
        uint32_t pivot = node < TABLE_PIVOTS ? pivots[node] : 0;
        if (!pivot) {
            struct cursor pair = table_reader_view(reader, index->offset + (first + half) * PAIR_BYTES, 4);
            pivot = cursor_u32(&pair);
            if (pair.failed)
                return -EBADMSG;
        }
        if (node < TABLE_PIVOTS)
            pivots[node] = pivot;
        bool above = key_of(index, pivot, first + half) <= wanted;
        first += above ? half : 0;
        count = above ? count - half : half;
        node = 2 * node + above;
    }
    struct cursor rest = table_reader_view(reader, index->offset + first * PAIR_BYTES, count * PAIR_BYTES);
    const uint8_t *pairs = cursor_take(&rest, count * PAIR_BYTES);
    if (!pairs)
        return -EBADMSG;
    if (!count || key_of(index, word_at(pairs, 0), first) > wanted)
        return -ENOENT;
    size_t at = 0;
    for (; count > 1; count -= count / 2)
        at += key_of(index, word_at(pairs, 2 * (at + count / 2)), first + at + count / 2) <= wanted
                  ? count / 2
                  : 0;
    *found = (struct found_pair){(uint32_t)(first + at), (int32_t)word_at(pairs, 2 * at + 1)};
    return 0;
}

uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64;) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
        if (!(byte & 0x80))
            return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
    }
    cursor->failed = true;
    return 0;
}

uint64_t cursor_sized(struct cursor *cursor, size_t size, bool is_signed)
{
    uint64_t value = size == 4   ? cursor_u32(cursor)
                     : size == 1 ? cursor_u8(cursor)
                     : size == 2 ? cursor_u16(cursor)
                                 : cursor_u64(cursor);
    uint64_t sign = (uint64_t)is_signed << (8 * size - 1);
    return (value ^ sign) - sign;
}
