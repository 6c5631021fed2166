/* Allocation and release inside a fixed block, for what varies in size and lifetime: paths, and whatever
 * libraries ask for. Next fit; free neighbours are merged as a search passes them. */
#pragma once

#include "common/arena.h"

struct heap {
    uint8_t *block;
    size_t size;
    size_t rover; /* where the next search starts */
};

void heap_init(struct heap *heap, struct arena *arena, size_t size);

/* NULL when nothing fits. */
void *heap_alloc(struct heap *heap, size_t size);
char *heap_copy_string(struct heap *heap, const char *text);

void heap_free(void *memory);

/* How many bytes may be used at a pointer that heap_alloc returned. */
size_t heap_usable(const void *memory);
