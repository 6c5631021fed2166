#include "agent/linux/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/linux/locked_memory.h"

static int map(struct ring *ring, int fd, size_t size, int protection)
{
    size_t page = (size_t)getpagesize();
    bool diverted = locked_memory_divert();
    uint8_t *pages = mmap(NULL, page + size, protection, MAP_SHARED, fd, 0);
    locked_memory_end_diversion(diverted);
    if (pages == MAP_FAILED) {
        int result = -errno;
        close(fd);
        return result;
    }
    *ring = (struct ring){.control = (void *)pages, .data = pages + page, .size = size, .fd = fd};
    return 0;
}

int ring_map(struct ring *ring, int fd, size_t size)
{
    return map(ring, fd, size, PROT_READ | PROT_WRITE);
}

int ring_map_overwritten(struct ring *ring, int fd, size_t size)
{
    return map(ring, fd, size, PROT_READ);
}

void ring_close(struct ring *ring)
{
    if (!ring->control)
        return;
    munmap(ring->control, (size_t)getpagesize() + ring->size);
    close(ring->fd);
    *ring = (struct ring){0};
}

const uint8_t *ring_view(const struct ring *ring, uint64_t position, size_t size, uint8_t *scratch)
{
    size_t offset = position & (ring->size - 1);
    size_t first = ring->size - offset;
    if (size <= first)
        return ring->data + offset;
    memcpy(mempcpy(scratch, ring->data + offset, first), ring->data, size - first);
    return scratch;
}

uint64_t ring_word(const struct ring *ring, uint64_t position)
{
    static uint8_t scratch[sizeof(uint64_t)]; /* on the stack it would cost each call a canary */
    uint64_t word;
    memcpy(&word, ring_view(ring, position, sizeof(word), scratch), sizeof(word));
    return word;
}
