#include "agent/linux/library_pool.h"

#include <errno.h>
#include <string.h>

#include "common/heap.h"

void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *old, size_t size);
void __wrap_free(void *memory);

/* malloc has no argument to carry state in, so this is the one place with a global. */
static _Alignas(16) uint8_t block[LIBRARY_POOL_BYTES];
static struct heap pool;

void *__wrap_malloc(size_t size)
{
    if (!pool.block)
        heap_init(&pool, &(struct arena){.block = block, .size = sizeof(block)}, sizeof(block) - 16);
    pool.rover = 0; /* the fewest pages stay in use if the front is used first */
    void *memory = heap_alloc(&pool, size);
    if (!memory)
        errno = ENOMEM;
    return memory;
}

void *__wrap_calloc(size_t count, size_t size)
{
    size_t total;
    void *memory = __wrap_malloc(__builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
    return memory ? memset(memory, 0, total) : NULL;
}

void *__wrap_realloc(void *old, size_t size)
{
    if (old && size <= heap_usable(old))
        return old;
    void *memory = __wrap_malloc(size);
    if (memory && old) {
        memcpy(memory, old, heap_usable(old));
        heap_free(old);
    }
    return memory;
}

void __wrap_free(void *memory)
{
    heap_free(memory);
}
