/* Linked into an agent that is otherwise the shipped one, between its library pool and the heap below that.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/hash.h"
#include "common/heap.h"
#include "tests/faults/marks.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_heap_alloc(struct heap *heap, size_t size);
void *__wrap_heap_alloc(struct heap *heap, size_t size);
void __real_heap_free(void *memory);
void __wrap_heap_free(void *memory);
extern char _end[];

/* The pool is static. Other heaps are caches in a mapped arena, and are full as a matter of course. */
static bool in_pool(const void *memory)
{
    return memory && (uintptr_t)memory < (uintptr_t)_end;
}

static long live;

/* A TLS handshake makes the same few allocations ten thousand times. The depth of the stack and the size tell
 * where one comes from, and only the first two from each place are shown, unless EVERY_ALLOCATION is set. */
static bool is_shown(size_t size)
{
    static uint8_t seen[1 << 16];
    uint8_t *count = &seen[hash_word(size, (uintptr_t)__builtin_frame_address(0)) % sizeof(seen)];
    return getenv("EVERY_ALLOCATION") || (*count < 2 && ++*count);
}

void *__wrap_heap_alloc(struct heap *heap, size_t size)
{
    void *memory = __real_heap_alloc(heap, size);
    if (in_pool(memory) && is_shown(size) && syscall(SYS_getpid, MARK_ALLOCATION, &live) < 0) {
        __real_heap_free(memory);
        return NULL;
    }
    live += in_pool(memory);
    return memory;
}

void __wrap_heap_free(void *memory)
{
    live -= in_pool(memory);
    __real_heap_free(memory);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
