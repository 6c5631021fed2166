#include "agent/sources/focus/side_rings.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "agent/linux/perf_event.h"

void side_rings_init(struct side_rings *rings, struct scene *scene, unsigned sets, struct arena *arena,
                     struct allotment *allotment)
{
    size_t page = (size_t)getpagesize();
    unsigned cpus = GREATER(cpus_count(&scene->settings->sampled), 1);
    *rings = (struct side_rings){scene, .size = GREATER(32 * KIB, page), .cpus = cpus,
                                 .stream = scene->streams_taken++};
    while ((allotment->copies.bytes || sets > 1) && rings->size < 256 * KIB &&
           2 * rings->size <= scene->settings->memory_bytes / 32 / cpus)
        rings->size *= 2;
    ring_merge_init(&rings->merge, arena, (size_t)sets * cpus,
                    allotment->copies.bytes ? SIDE_STACK_BYTES : 0);
    allotment->parts[BUDGET_FOCUS] += (size_t)sets * cpus * (rings->size + page);
}

int side_rings_open(struct side_rings *rings, unsigned set, struct perf_event_attr attr)
{
    struct ring_reader *reader = rings->merge.readers + (size_t)set * rings->cpus;
    int result = -ENODEV;
    attr.wakeup_watermark = (uint32_t)rings->size / 4;
    for (unsigned cpu = 0; cpu < CPUS_MAX; cpu++) {
        if (!cpus_has(&rings->scene->settings->sampled, cpu))
            continue;
        *reader = (struct ring_reader){
            .layout = {attr.sample_type, attr.sample_period, .user_registers = attr.sample_regs_user},
            .cpu = cpu,
            .stream = set ? 0 : rings->stream};
        int fd = perf_open(&attr, cpu, -1);
        int outcome = fd < 0 ? fd : ring_map(&reader->ring, fd, rings->size);
        if (outcome == 0 && !set)
            epoll_ctl(rings->scene->epoll_fd, EPOLL_CTL_ADD, fd, SOURCE_WAKE);
        result = result ? outcome : 0;
        reader++;
    }
    return result;
}

void side_rings_close(struct side_rings *rings)
{
    FOR_EACH_SIDE_RING (reader, rings)
        ring_close(&reader->ring);
}

bool side_rings_want_round(void *state)
{
    const struct side_rings *rings = state;
    FOR_EACH_SIDE_RING (reader, rings)
        if (reader->stream && ring_head(&reader->ring) - reader->ring.tail > rings->size / 8)
            return true;
    return false;
}

uint64_t side_rings_bytes(const void *rings)
{
    const struct side_rings *all = rings;
    uint64_t bytes = 0;
    FOR_EACH_SIDE_RING (reader, all)
        bytes += all->size + (size_t)getpagesize();
    return bytes;
}
