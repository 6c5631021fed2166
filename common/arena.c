#include "common/arena.h"

#include <errno.h>
#include <sys/mman.h>

static int map(struct arena *arena, size_t size, int sharing)
{
    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (block == MAP_FAILED)
        return -errno;
    *arena = (struct arena){.block = block, .size = size};
    return 0;
}

int arena_map(struct arena *arena, size_t size)
{
    return map(arena, size, MAP_PRIVATE);
}

int arena_map_shared(struct arena *arena, size_t size)
{
    return map(arena, size, MAP_SHARED);
}

void arena_unmap(struct arena *arena)
{
    if (arena->block)
        munmap(arena->block, arena->size);
    *arena = (struct arena){0};
}

void *arena_take(struct arena *arena, size_t size)
{
    size_t start = arena->used;
    size = round_up(size, 16);
    if (arena->block && size > arena->size - start)
        return NULL;
    arena->used += size;
    return arena->block ? arena->block + start : NULL;
}
