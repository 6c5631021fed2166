#include "agent/linux/cpu_rings.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define FOR_EACH_SOURCE(source, rings)                                                                       \
    for (struct ring_source * (source) = (rings)->merge.sources;                                             \
         (source) < (rings)->merge.sources + (rings)->merge.count; (source)++)

void cpu_rings_init(struct cpu_rings *rings, struct arena *arena, const struct cpus *present,
                    const struct cpus *sampled, struct ring_sizes sizes)
{
    rings->sizes = sizes;
    ring_merge_init(&rings->merge, arena, cpus_count(present) + cpus_count(sampled));
    struct ring_source *source = rings->merge.sources;
    for (unsigned cpu = 0; source && cpu < CPUS_MAX; cpu++) {
        if (cpus_has(present, cpu))
            *source++ = (struct ring_source){.cpu = cpu, .sideband = true};
        if (cpus_has(sampled, cpu))
            *source++ = (struct ring_source){.cpu = cpu};
    }
}

size_t cpu_rings_bytes(const struct cpus *present, const struct cpus *sampled, struct ring_sizes sizes)
{
    size_t page = (size_t)getpagesize();
    return cpus_count(present) * (sizes.sideband_bytes + page) +
           cpus_count(sampled) * (sizes.samples_bytes + page);
}

size_t cpu_rings_mapped_bytes(const struct cpu_rings *rings)
{
    size_t bytes = 0;
    FOR_EACH_SOURCE (source, rings)
        bytes += source->ring.control ? source->ring.size + (size_t)getpagesize() : 0;
    return bytes;
}

static int open_source(struct cpu_rings *rings, struct ring_source *source, struct error *error)
{
    struct perf_event_attr attr = source->sideband ? rings->setup.sideband : rings->setup.samples;
    size_t size = source->sideband ? rings->sizes.sideband_bytes : rings->sizes.samples_bytes;
    attr.wakeup_watermark = (uint32_t)(size / 2);
    int fd = perf_open(&attr, source->cpu);
    if (fd < 0)
        return perf_explain(fd, source->sideband ? "dummy" : rings->setup.event_name, source->cpu, error);
    int result = ring_map(&source->ring, fd, size);
    if (result < 0)
        return error_set(
            error, -result,
            "cannot lock a ring of %zuK for CPU %u. Grant CAP_IPC_LOCK, raise RLIMIT_MEMLOCK (ulimit "
            "-l) or the sysctl kernel.perf_event_mlock_kb, or lower --memory",
            size / KIB, source->cpu);
    source->layout = (struct record_layout){.sample_type = attr.sample_type};
    source->head = 0;
    if (epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0)
        return error_set(error, errno, "cannot watch the ring of CPU %u: %m", source->cpu);
    return 0;
}

int cpu_rings_open(struct cpu_rings *rings, const struct perf_setup *setup, int epoll_fd, struct error *error)
{
    rings->setup = *setup;
    rings->epoll_fd = epoll_fd;
    FOR_EACH_SOURCE (source, rings) {
        int result = open_source(rings, source, error);
        if (result < 0 && result != -ENODEV) /* ENODEV is an offline CPU */
            return result;
    }
    return 0;
}

void cpu_rings_enable(struct cpu_rings *rings, bool sideband, bool enable)
{
    FOR_EACH_SOURCE (source, rings)
        if (source->ring.control && source->sideband == sideband)
            ioctl(source->ring.fd, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

bool cpu_rings_crowded(const struct cpu_rings *rings)
{
    FOR_EACH_SOURCE (source, rings)
        if (source->crowded && !source->sideband)
            return true;
    return false;
}

void cpu_rings_close(struct cpu_rings *rings)
{
    FOR_EACH_SOURCE (source, rings)
        ring_close(&source->ring);
}
