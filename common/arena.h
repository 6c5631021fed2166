/* Hands out zeroed memory from one block, and never takes it back.
 *
 * An arena without a block only counts: every take returns NULL and adds to `used`. Running a unit's init
 * function against such an arena is how the budget learns what a capacity costs, so an init function must
 * not touch what it takes. */
#pragma once

#include "common/base.h"

struct arena {
    uint8_t *block;
    size_t size;
    size_t used;
};

/* Maps a block and makes every page resident, so that the cost is paid now. Returns a negative errno. */
int arena_map(struct arena *arena, size_t size);
/* The same, shared with the children that are forked afterwards. */
int arena_map_shared(struct arena *arena, size_t size);
void arena_unmap(struct arena *arena);

/* NULL when the block has no room. */
void *arena_take(struct arena *arena, size_t size);

#define ARENA_ARRAY(arena, type, count) ((type *)arena_take(arena, sizeof(type) * (size_t)(count)))
