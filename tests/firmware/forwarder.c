/* Usage: forwarder SECONDS NAME
 * A daemon as firmware has them, which works for that much CPU time. Its event loop never returns, and its
 * handlers spend their time in and around the C library: in a callback of qsort, in memcpy, which is
 * assembly, in snprintf, and in system calls. It goes by NAME while it serves, which sets that time apart
 * from its loading and its exit. */
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

enum {
    NEIGHBOURS = 96,
    FRAME_BYTES = 1514,
    QUEUE_FRAMES = 64,
};

struct neighbour {
    uint32_t address;
    uint32_t last_seen;
};

struct forwarder {
    int ports[2];
    unsigned seed;
    size_t frame_bytes;
    unsigned long total;
    struct neighbour neighbours[NEIGHBOURS];
    uint8_t frame[FRAME_BYTES];
    uint8_t queue[QUEUE_FRAMES][FRAME_BYTES];
};

static WORK int compare_ages(const void *first, const void *second)
{
    const struct neighbour *one = first;
    const struct neighbour *other = second;
    return (one->last_seen > other->last_seen) - (one->last_seen < other->last_seen);
}

static WORK void age_neighbours(struct forwarder *forwarder)
{
    for (size_t i = 0; i < NEIGHBOURS; i++)
        forwarder->neighbours[i].last_seen = (uint32_t)rand_r(&forwarder->seed);
    qsort(forwarder->neighbours, NEIGHBOURS, sizeof(struct neighbour), compare_ages);
    forwarder->neighbours[0].address++;
}

static WORK void flood_frame(struct forwarder *forwarder)
{
    for (size_t i = 0; i < 6 * (size_t)QUEUE_FRAMES; i++)
        memcpy(forwarder->queue[i % QUEUE_FRAMES], forwarder->frame, forwarder->frame_bytes);
}

static WORK void list_neighbours(struct forwarder *forwarder)
{
    char line[80];
    for (size_t i = 0; i < NEIGHBOURS / 2; i++) {
        const struct neighbour *neighbour = &forwarder->neighbours[i];
        forwarder->total += (unsigned)snprintf(line, sizeof(line), "%08x dev %s used %u", neighbour->address,
                                               "br-lan", neighbour->last_seen);
    }
}

static WORK void relay_frames(struct forwarder *forwarder)
{
    for (int i = 0; i < 16; i++)
        if (write(forwarder->ports[0], forwarder->frame, forwarder->frame_bytes) < 0 ||
            read(forwarder->ports[1], forwarder->frame, sizeof(forwarder->frame)) < 0)
            abort();
}

static WORK void sum_frames(struct forwarder *forwarder)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < QUEUE_FRAMES / 8; i++)
        for (size_t at = 0; at < forwarder->frame_bytes; at++)
            sum = (sum << 1 | sum >> 31) + forwarder->queue[i][at];
    forwarder->total += sum;
}

static void (*const handlers[])(struct forwarder *) = {age_neighbours, flood_frame, list_neighbours,
                                                       relay_frames, sum_frames};

/* Handlers come in no order, so that they cannot fall into step with a sampling period. */
static WORK _Noreturn void serve(struct forwarder *forwarder, double until)
{
    struct pollfd port = {.fd = forwarder->ports[0], .events = POLLOUT};
    while (thread_seconds() < until && poll(&port, 1, -1) == 1)
        handlers[(size_t)rand_r(&forwarder->seed) % (sizeof(handlers) / sizeof(*handlers))](forwarder);
    prctl(PR_SET_NAME, "exiting");
    exit(0);
}

int main(int argc, char **argv)
{
    static struct forwarder forwarder;
    forwarder.frame_bytes = FRAME_BYTES;
    if (argc != 3 || socketpair(AF_UNIX, SOCK_DGRAM, 0, forwarder.ports) < 0 ||
        prctl(PR_SET_NAME, argv[2]) < 0)
        return 2;
    serve(&forwarder, thread_seconds() + strtod(argv[1], NULL));
}
