/* Looks addresses up in a perf-PID.map: lines of `START SIZE NAME`, in hexadecimal, to which a JIT keeps
 * adding.
 *
 * The file may be of any size, so it stays where it is. The index divides it into a fixed number of blocks,
 * and keeps for each a Bloom filter of the stretches of memory that its lines speak of. */
#pragma once

#include "agent/linux/perf_record.h"
#include "common/arena.h"

enum {
    JIT_NAME_BYTES = 256, /* a longer name is cut */
    JIT_STRETCH_BYTES = 16 * 1024,
    JIT_MAP_BYTES_MAX = 1 << 30,
};

struct jit_block {
    uint32_t end; /* in the file */
    uint32_t filter[7];
};

struct jit_map {
    struct jit_block *blocks;
    uint32_t capacity;
    uint32_t count;
    uint32_t block_bytes;
    uint32_t indexed_bytes;
    uint64_t digest; /* of the first and the last bytes of those */
};

/* Gives that many bytes of the file, or fewer, but a few K if there are as many. They last until the next
 * read. */
struct jit_text {
    struct cursor (*read)(void *context, uint64_t offset, size_t size);
    void *context;
};

struct jit_answer {
    /* The same lines cover every address here. It lies within one stretch. */
    uint64_t start;
    uint32_t size;
    char name[JIT_NAME_BYTES]; /* of the last of them; empty if there is none */
    uint32_t renamed_at;       /* where in the file one last gave another name than the one before it, or 0 */
    size_t read_bytes;
};

/* The capacity is even. */
void jit_map_init(struct jit_map *map, struct arena *arena, uint32_t capacity);
void jit_map_clear(struct jit_map *map);

/* False if the file has been written anew, and not just added to. */
bool jit_map_is_intact(const struct jit_map *map, struct jit_text text);

/* Indexes the whole lines up to that offset, and visits their ranges. False if the file cannot be read. */
bool jit_map_extend(struct jit_map *map, struct jit_text text, uint32_t end, range_visitor *visit,
                    void *context);

/* False if that would mean reading more than so many bytes, or if the file cannot be read. An address within
 * the name is left out. */
bool jit_map_find(const struct jit_map *map, struct jit_text text, uint64_t address, size_t bytes_max,
                  struct jit_answer *answer);
