#include "agent/linux/cpu_rings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/log.h"

#define JUST_NOW_NS (25 * NS_PER_MS)
#define FOR_EACH_SOURCE(source, rings)                                                                       \
    for (struct ring_source * (source) = (rings)->merge.sources;                                             \
         (source) < (rings)->merge.sources + (rings)->merge.count; (source)++)

void cpu_rings_init(struct cpu_rings *rings, struct arena *arena, const struct cpus *present,
                    const struct cpus *sampled, struct ring_sizes sizes)
{
    rings->sizes = sizes;
    rings->divisor = 1;
    ring_merge_init(&rings->merge, arena, 2 * cpus_count(present) + cpus_count(sampled), sizes.stack_bytes);
    struct ring_source *source = rings->merge.sources;
    for (unsigned cpu = 0; source && cpu < CPUS_MAX; cpu++) {
        for (int audit = 0; audit < 2 && cpus_has(present, cpu); audit++)
            *source++ = (struct ring_source){.cpu = cpu, .sideband = true, .audit = audit};
        if (cpus_has(sampled, cpu))
            *source++ = (struct ring_source){.cpu = cpu};
    }
}

size_t cpu_rings_bytes(const struct cpus *present, const struct cpus *sampled, struct ring_sizes sizes)
{
    size_t page = (size_t)getpagesize();
    return cpus_count(present) * (sizes.sideband_bytes + sizes.audit_bytes + 2 * page) +
           cpus_count(sampled) * (sizes.samples_bytes + page);
}

size_t cpu_rings_mapped_bytes(const struct cpu_rings *rings)
{
    size_t bytes = 0;
    FOR_EACH_SOURCE (source, rings)
        bytes += source->ring.control ? source->ring.size + (size_t)getpagesize() : 0;
    return bytes;
}

static void close_source(struct ring_source *source)
{
    while (source->member_count)
        close(source->member_fds[--source->member_count]);
    ring_close(&source->ring);
    *source = (struct ring_source){.cpu = source->cpu, .sideband = source->sideband, .audit = source->audit};
}

/* NULL for a core that lacks the event to sample on. */
static const struct sample_group *group_for(const struct cpu_rings *rings, unsigned cpu)
{
    for (size_t i = 0; i < rings->setup.group_count; i++)
        if (cpus_has(&rings->setup.groups[i].cpus, cpu))
            return &rings->setup.groups[i];
    return NULL;
}

static void apply_group(struct perf_event_attr *attr, struct record_layout *layout,
                        const struct sample_group *group, uint32_t divisor)
{
    *attr = perf_member_attr(attr, group, 0);
    if (group->period)
        attr->sample_period = layout->period = group->period * divisor;
    else
        attr->sample_freq /= divisor;
    layout->branches = group->branches;
    layout->read_count = group->read_count;
    memcpy(layout->reads, group->reads, sizeof(layout->reads));
}

static int open_members(struct ring_source *source, const struct sample_group *group, struct error *error)
{
    for (size_t i = 1; i < group->size; i++) {
        struct perf_event_attr attr = perf_member_attr(NULL, group, i);
        int fd = perf_open(&attr, source->cpu, source->ring.fd);
        if (fd < 0)
            return perf_explain(fd, group->names[i], source->cpu, error);
        source->member_fds[source->member_count++] = fd;
    }
    return 0;
}

static int open_source(struct cpu_rings *rings, struct ring_source *source, struct error *error)
{
    struct perf_event_attr attr = source->audit      ? rings->setup.audit
                                  : source->sideband ? rings->setup.sideband
                                                     : rings->setup.samples;
    const struct sample_group *group = source->sideband ? NULL : group_for(rings, source->cpu);
    if (source->sideband ? source->audit && !attr.ksymbol : !group)
        return 0;
    if (group)
        apply_group(&attr, &source->layout, group, rings->divisor);
    source->layout.sample_type = attr.sample_type;
    source->layout.user_registers = attr.sample_regs_user;
    size_t size = source->audit      ? rings->sizes.audit_bytes
                  : source->sideband ? rings->sizes.sideband_bytes
                                     : rings->sizes.samples_bytes;
    attr.wakeup_watermark =
        source->audit ? 1 : (uint32_t)(group ? rings->sizes.samples_wake_bytes : size / 2);
    int fd = perf_open(&attr, source->cpu, -1);
    if (fd < 0)
        return perf_explain(fd, group ? group->names[0] : "dummy", source->cpu, error);
    int result = ring_map(&source->ring, fd, size);
    if (result < 0)
        return error_set(
            error, -result,
            "cannot lock a ring of %zuK for CPU %u. Grant CAP_IPC_LOCK, raise RLIMIT_MEMLOCK (ulimit "
            "-l) or the sysctl kernel.perf_event_mlock_kb, or lower --memory",
            size / KIB, source->cpu);
    if (epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0)
        return error_set(error, errno, "cannot watch the ring of CPU %u: %m", source->cpu);
    return group ? open_members(source, group, error) : 0;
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

/* A dead sideband event's time stands still. A pinned event that has lost its counter reads as empty. */
static bool is_alive(const struct ring_source *source)
{
    uint64_t first[1 + SAMPLE_MEMBERS_MAX] = {0};
    uint64_t second[2] = {0};
    if (!source->ring.control || read(source->ring.fd, first, sizeof(first)) <= 0)
        return false;
    return !source->sideband || (read(source->ring.fd, second, sizeof(second)) > 0 && second[1] != first[1]);
}

static void reopen(struct cpu_rings *rings, struct ring_source *source, bool online)
{
    struct error error;
    close_source(source);
    int result = online ? open_source(rings, source, &error) : -ENODEV;
    if (result < 0)
        close_source(source);
    if (result < 0 && result != -ENODEV)
        log_warning("%s", error.text);
    if (source->ring.control)
        ioctl(source->ring.fd, PERF_EVENT_IOC_ENABLE, 0);
}

void cpu_rings_divide(struct cpu_rings *rings, uint32_t divisor)
{
    rings->divisor = divisor;
    FOR_EACH_SOURCE (source, rings)
        if (source->ring.control && !source->sideband)
            reopen(rings, source, true);
}

/* Then no CPU has gone, and none need be interrupted to ask. */
static bool all_were_just_sampled(const struct cpu_rings *rings, int64_t now_ns)
{
    size_t count = 0;
    FOR_EACH_SOURCE (source, rings)
        count += !source->sideband && source->ring.control &&
                 llabs((int64_t)source->next_ns - now_ns) < JUST_NOW_NS;
    return 3 * count == rings->merge.count;
}

bool cpu_rings_tend(struct cpu_rings *rings, int64_t now_ns, struct cpus *changed)
{
    if (all_were_just_sampled(rings, now_ns))
        return false;
    struct cpus online = cpus_read("online");
    struct cpus isolated = cpus_read("nohz_full");
    bool opened = false;
    bool listed = cpus_count(&online);
    FOR_EACH_SOURCE (source, rings) {
        unsigned cpu = source->cpu;
        bool is_online = !listed || cpus_has(&online, cpu);
        bool was_open = source->ring.control;
        const struct sample_group *group = group_for(rings, cpu);
        if (source->sideband && !source->audit) {
            bool spared = was_open && !group && cpus_has(&isolated, cpu); /* a read would interrupt it */
            if (is_online ? spared || is_alive(source) : !was_open)
                continue;
            reopen(rings, source, is_online);
            opened |= source->ring.control != NULL;
            if (was_open || source->ring.control)
                cpus_add(changed, cpu);
        } else if (cpus_has(changed, cpu)) {
            reopen(rings, source, is_online);
        } else if (was_open && !source->audit && group && group->pinned && !is_alive(source)) {
            log_warning("CPU %u is not being sampled, since other programs have pinned all its counters",
                        cpu);
            reopen(rings, source, is_online);
        }
    }
    return opened;
}

struct cpus cpu_rings_sampled(const struct cpu_rings *rings)
{
    struct cpus cpus = {0};
    FOR_EACH_SOURCE (source, rings)
        if (source->ring.control && !source->sideband)
            cpus_add(&cpus, source->cpu);
    return cpus;
}

bool cpu_rings_worth_reading(const struct cpu_rings *rings)
{
    FOR_EACH_SOURCE (source, rings) {
        const struct ring *ring = &source->ring;
        if (rings->merge.ration && source->sideband && !source->audit)
            continue;
        /* What is left unread now is still there at the next wake-up. */
        size_t room =
            ring->size - GREATER(source->sideband ? 0 : rings->sizes.samples_wake_bytes, ring->size / 2);
        if (ring->control && ring_head(ring) - ring->tail > room / 3)
            return true;
    }
    return false;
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
        close_source(source);
}
