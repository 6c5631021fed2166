/* Usage: floor HZ
 * The least that a profiler can cost. It opens the agent's events on every online CPU and discards every
 * record, once a second or when a ring is half full. It prints a line once it samples, and on SIGTERM the
 * bytes that it has discarded. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "agent/linux/perf_event.h"
#include "agent/linux/ring.h"

/* As in the agent's smallest budget. */
enum {
    RING_BYTES = 32 * KIB,
    AUDIT_RING_BYTES = 8 * KIB,
    RINGS_A_CPU = 3,
};

struct reader {
    struct ring *rings;
    size_t count;
    int epoll_fd;
};

static volatile sig_atomic_t stopping;

static void stop(int number)
{
    stopping = number;
}

static int reader_add(struct reader *reader, struct perf_event_attr attr, unsigned cpu, size_t bytes,
                      struct error *error)
{
    bytes = GREATER(bytes, (size_t)getpagesize());
    attr.wakeup_watermark = (uint32_t)bytes / 2;
    int fd = perf_open(&attr, cpu, -1);
    if (fd < 0)
        return perf_explain(fd, "of the floor", cpu, error);
    if (ring_map(&reader->rings[reader->count++], fd, bytes) < 0 ||
        epoll_ctl(reader->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0 ||
        ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
        return error_set(error, errno, "cannot set up a ring on CPU %u: %m", cpu);
    return 0;
}

static int reader_add_cpu(struct reader *reader, unsigned cpu, unsigned frequency, struct error *error)
{
    struct perf_setup setup;
    struct limitations limitations = {0};
    if (perf_setup_probe(&setup, frequency, cpu, &limitations, error) < 0)
        return -1;
    if (!limitations_has(limitations, LACKS_PMU) && perf_cycles_fire())
        perf_apply_code(&setup.samples, &(struct event_code){.type = PERF_TYPE_HARDWARE,
                                                             .config = {PERF_COUNT_HW_CPU_CYCLES}});
    if (reader_add(reader, setup.samples, cpu, RING_BYTES, error) < 0 ||
        reader_add(reader, setup.sideband, cpu, RING_BYTES, error) < 0)
        return -1;
    return setup.audit.ksymbol ? reader_add(reader, setup.audit, cpu, AUDIT_RING_BYTES, error) : 0;
}

/* Returns the bytes that have been discarded since the start. */
static uint64_t reader_discard(struct reader *reader)
{
    uint64_t bytes = 0;
    for (struct ring *ring = reader->rings; ring < reader->rings + reader->count; ring++) {
        bytes += ring->tail = ring_head(ring);
        ring_release(ring);
    }
    return bytes;
}

int main(int argc, char **argv)
{
    static struct ring rings[RINGS_A_CPU * CPUS_MAX];
    if (argc != 2)
        return 2;
    struct reader reader = {.rings = rings, .epoll_fd = epoll_create1(0)};
    struct cpus online = cpus_read("online");
    struct error error;
    for (unsigned cpu = 0; cpu < CPUS_MAX; cpu++) {
        if (cpus_has(&online, cpu) && reader_add_cpu(&reader, cpu, strtoul(argv[1], NULL, 10), &error) < 0) {
            fprintf(stderr, "floor: %s\n", error.text);
            return 1;
        }
    }
    signal(SIGTERM, stop);
    puts("ready");
    fflush(stdout);
    for (struct epoll_event events[8]; !stopping; reader_discard(&reader))
        epoll_wait(reader.epoll_fd, events, COUNT_OF(events), 1000);
    printf("%" PRIu64 "\n", reader_discard(&reader));
    return 0;
}
