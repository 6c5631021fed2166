#include "common/heap.h"

#include <string.h>

enum {
    ALIGNMENT = 16
};

/* Sits 8 bytes before an aligned address. A size of 0 is the untouched rest of the block. */
struct chunk {
    uint32_t size; /* this header included */
    uint32_t used;
};

static struct chunk *chunk_at(const struct heap *heap, size_t offset)
{
    struct chunk *chunk = (struct chunk *)(heap->block + ALIGNMENT - sizeof(*chunk) + offset);
    if (!chunk->size)
        chunk->size = (uint32_t)(heap->size - offset);
    return chunk;
}

void heap_init(struct heap *heap, struct arena *arena, size_t size)
{
    size = round_up(size, ALIGNMENT);
    *heap = (struct heap){.block = arena_take(arena, size + ALIGNMENT), .size = size};
}

static void *search_from(struct heap *heap, size_t offset, size_t size)
{
    while (offset < heap->size) {
        struct chunk *chunk = chunk_at(heap, offset);
        while (!chunk->used && offset + chunk->size < heap->size &&
               !chunk_at(heap, offset + chunk->size)->used)
            chunk->size += chunk_at(heap, offset + chunk->size)->size;
        if (!chunk->used && chunk->size >= size) {
            if (chunk->size > size)
                *(struct chunk *)((uint8_t *)chunk + size) =
                    (struct chunk){.size = chunk->size - (uint32_t)size};
            *chunk = (struct chunk){.size = (uint32_t)size, .used = true};
            heap->rover = offset + size;
            return chunk + 1;
        }
        offset += chunk->size;
    }
    heap->rover = 0; /* merging may have swallowed the chunk that it pointed at */
    return NULL;
}

void *heap_alloc(struct heap *heap, size_t size)
{
    if (size >= heap->size)
        return NULL;
    size = round_up(size + sizeof(struct chunk), ALIGNMENT);
    /* Large requests start at the front, so that passing ones do not leave the block in pieces. */
    void *memory = size < KIB ? search_from(heap, heap->rover, size) : NULL;
    return memory ? memory : search_from(heap, 0, size);
}

char *heap_copy_string(struct heap *heap, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = heap_alloc(heap, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

void heap_free(void *memory)
{
    if (memory)
        ((struct chunk *)memory - 1)->used = false;
}

size_t heap_usable(const void *memory)
{
    return ((const struct chunk *)memory - 1)->size - sizeof(struct chunk);
}
