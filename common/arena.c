#include "common/arena.h"

#include <errno.h>
#include <sys/mman.h>

int arena_map(struct arena *arena, size_t size)
{
    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (block == MAP_FAILED)
        return -errno;
    *arena = (struct arena){.block = block, .size = size};
    return 0;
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
