/* One perf ring: the kernel writes records at the head, and the agent reads them at the tail. Positions count
 * bytes from the ring's creation, and only wrap when they are used. */
#pragma once

#include <linux/perf_event.h>

#include "common/base.h"

struct ring {
    struct perf_event_mmap_page *control; /* NULL while the ring is closed */
    const uint8_t *data;
    size_t size;
    uint64_t tail;
    int fd;
};

/* Takes over the descriptor, and closes it on failure. `size` is a power of two of pages. */
int ring_map(struct ring *ring, int fd, size_t size);
/* One that has no tail: the kernel writes over its oldest records. */
int ring_map_overwritten(struct ring *ring, int fd, size_t size);
void ring_close(struct ring *ring);

/* The bytes at a position: in place, or copied to the scratch space if they wrap. */
const uint8_t *ring_view(const struct ring *ring, uint64_t position, size_t size, uint8_t *scratch);

/* A 32-bit kernel's own count wraps at 4G. */
static inline uint64_t ring_head(const struct ring *ring)
{
    return ring->tail + (uint32_t)(__atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) - ring->tail);
}

/* Gives everything before the tail back to the kernel. */
static inline void ring_release(struct ring *ring)
{
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}

/* Even a word may wrap: the kernel cuts the copy of a stack at the top of a task's memory, to any length. */
uint64_t ring_word(const struct ring *ring, uint64_t position);

static inline struct perf_event_header ring_header(const struct ring *ring, uint64_t position)
{
    uint64_t word = ring_word(ring, position);
    return (struct perf_event_header){(uint32_t)word, (uint16_t)(word >> 32), (uint16_t)(word >> 48)};
}
