#include "agent/linux/library_pool.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "common/heap.h"

void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *old, size_t size);
void __wrap_free(void *memory);

/* malloc has no argument to carry state in, so these are global. */
static _Alignas(16) uint8_t block[LIBRARY_POOL_BYTES];
static struct heap pool;
/* The courier's name lookup is a thread, which allocates once. */
static atomic_flag busy = ATOMIC_FLAG_INIT;

static void lock(void)
{
    while (atomic_flag_test_and_set_explicit(&busy, memory_order_acquire))
        nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
}

static void unlock(void)
{
    atomic_flag_clear_explicit(&busy, memory_order_release);
}

void *__wrap_malloc(size_t size)
{
    lock();
    if (!pool.block)
        heap_init(&pool, &(struct arena){.block = block, .size = sizeof(block)}, sizeof(block) - 16);
    pool.rover = 0; /* the fewest pages stay in use if the front is used first */
    void *memory = heap_alloc(&pool, size);
    unlock();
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
        __wrap_free(old);
    }
    return memory;
}

void __wrap_free(void *memory)
{
    lock();
    heap_free(memory);
    unlock();
}
