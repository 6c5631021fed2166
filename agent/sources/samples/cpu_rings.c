#include "agent/sources/samples/cpu_rings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/log.h"

#define JUST_NOW_NS (25 * NS_PER_MS)
#define FOR_EACH_READER(reader, rings)                                                                       \
    for (struct ring_reader * (reader) = (rings)->merge.readers;                                             \
         (reader) < (rings)->merge.readers + (rings)->merge.count; (reader)++)

/* The rings were sized for the usual rate, so an order for a higher one copies less of each stack. */
enum {
    COPY_BYTES_LEAST = 4096,
    RING_LASTS_HZ = 8,
};

void cpu_rings_init(struct cpu_rings *rings, struct arena *arena, const struct cpus *present,
                    const struct cpus *sampled, uint32_t streams, struct ring_sizes sizes)
{
    *rings = (struct cpu_rings){.sizes = sizes, .streams = streams, .divisor = 1};
    ring_merge_init(&rings->merge, arena, 2 * cpus_count(present) + streams * cpus_count(sampled),
                    sizes.stack_bytes);
    struct ring_reader *reader = rings->merge.readers;
    for (unsigned cpu = 0; reader && cpu < CPUS_MAX; cpu++) {
        for (int audit = 0; audit < 2 && cpus_has(present, cpu); audit++)
            *reader++ = (struct ring_reader){.cpu = cpu, .sideband = true, .audit = audit};
        for (uint16_t stream = 0; stream < streams && cpus_has(sampled, cpu); stream++)
            *reader++ = (struct ring_reader){.cpu = cpu, .stream = stream};
    }
}

size_t cpu_rings_bytes(const struct cpus *present, size_t sampled_cpus, uint32_t streams,
                       struct ring_sizes sizes)
{
    size_t page = (size_t)getpagesize();
    return cpus_count(present) * (sizes.sideband_bytes + sizes.audit_bytes + 2 * page) +
           sampled_cpus * (sizes.samples_bytes + (streams - 1) * sizes.other_bytes + streams * page);
}

size_t cpu_rings_mapped_bytes(const struct cpu_rings *rings)
{
    size_t bytes = 0;
    FOR_EACH_READER (reader, rings)
        bytes += reader->ring.control ? reader->ring.size + (size_t)getpagesize() : 0;
    return bytes;
}

static void count(struct cpu_rings *rings, struct ring_reader *reader)
{
    uint64_t values[2];
    if (reader->sideband || !(reader->stream || rings->counts_main) || !reader->ring.control ||
        read(reader->ring.fd, values, sizeof(values)) <= 0)
        return;
    rings->counts[reader->stream] += values[0] - reader->counted;
    reader->counted = values[0];
}

void cpu_rings_count(struct cpu_rings *rings)
{
    FOR_EACH_READER (reader, rings)
        count(rings, reader);
}

static void close_reader(struct ring_reader *reader)
{
    while (reader->member_count)
        close(reader->member_fds[--reader->member_count]);
    ring_close(&reader->ring);
    *reader = (struct ring_reader){.cpu = reader->cpu,
                                   .stream = reader->stream,
                                   .sideband = reader->sideband,
                                   .audit = reader->audit,
                                   .first_steal_ticks = reader->first_steal_ticks};
}

/* NULL for a core that lacks the event to sample on. */
static const struct sample_group *group_for(const struct cpu_rings *rings, const struct ring_reader *reader)
{
    for (const struct sample_group *group = rings->groups; group < rings->groups + rings->group_count;
         group++)
        if (group->stream == reader->stream && cpus_has(&group->cpus, reader->cpu))
            return group;
    return NULL;
}

static void apply_group(struct perf_event_attr *attr, struct record_layout *layout,
                        const struct sample_group *group, const struct cpu_rings *rings)
{
    uint32_t divisor = rings->divisor;
    uint32_t frequency = rings->ordered_hz && !group->stream ? rings->ordered_hz : group->frequency;
    *attr = perf_member_attr(attr, group, 0);
    /* An even period would keep in step with two tasks that take turns. */
    if (group->period)
        attr->sample_period = layout->period =
            GREATER(group->period * group->frequency / frequency, 1) * divisor + (divisor > 1);
    else
        attr->sample_freq = GREATER(frequency / divisor, 1);
    while (frequency > group->frequency && attr->sample_stack_user > COPY_BYTES_LEAST &&
           attr->sample_stack_user * (frequency / divisor) / RING_LASTS_HZ > rings->sizes.samples_bytes)
        attr->sample_stack_user /= 2;
    layout->branches = group->branches;
    layout->read_count = group->read_count;
    memcpy(layout->reads, group->reads, sizeof(layout->reads));
}

static int open_members(struct ring_reader *reader, const struct sample_group *group, struct error *error)
{
    for (size_t i = 1; i < group->size; i++) {
        struct perf_event_attr attr = perf_member_attr(NULL, group, i);
        int fd = perf_open(&attr, reader->cpu, reader->ring.fd);
        if (fd < 0)
            return perf_explain(fd, group->names[i], reader->cpu, error);
        reader->member_fds[reader->member_count++] = fd;
    }
    return 0;
}

static int open_reader(struct cpu_rings *rings, struct ring_reader *reader, struct error *error)
{
    struct perf_event_attr attr = reader->audit      ? rings->setup.audit
                                  : reader->sideband ? rings->setup.sideband
                                                     : rings->setup.samples;
    const struct sample_group *group = reader->sideband ? NULL : group_for(rings, reader);
    if (reader->sideband ? reader->audit && !attr.ksymbol : !group)
        return 0;
    if (group)
        apply_group(&attr, &reader->layout, group, rings);
    reader->layout.sample_type = attr.sample_type;
    reader->layout.user_registers = attr.sample_regs_user;
    size_t size = reader->audit      ? rings->sizes.audit_bytes
                  : reader->sideband ? rings->sizes.sideband_bytes
                                     : rings->sizes.samples_bytes;
    attr.wakeup_watermark =
        reader->audit ? 1 : (uint32_t)(group ? rings->sizes.samples_wake_bytes : size / 2);
    if (reader->stream) {
        size = rings->sizes.other_bytes;
        attr.wakeup_watermark = (uint32_t)size / 4;
        attr.sample_stack_user = LESSER(attr.sample_stack_user, rings->sizes.other_stack_bytes);
    }
    int fd = perf_open(&attr, reader->cpu, -1);
    if (fd < 0)
        return perf_explain(fd, group ? group->names[0] : "dummy", reader->cpu, error);
    int result = ring_map(&reader->ring, fd, size);
    if (result < 0)
        return error_set(
            error, -result,
            "cannot lock a ring of %zuK for CPU %u. Grant CAP_IPC_LOCK, raise RLIMIT_MEMLOCK (ulimit "
            "-l) or the sysctl kernel.perf_event_mlock_kb, or lower --memory",
            size / KIB, reader->cpu);
    if (epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0)
        return error_set(error, errno, "cannot watch the ring of CPU %u: %m", reader->cpu);
    return group ? open_members(reader, group, error) : 0;
}

int cpu_rings_open(struct cpu_rings *rings, int epoll_fd, struct error *error)
{
    rings->epoll_fd = epoll_fd;
    FOR_EACH_READER (reader, rings) {
        int result = open_reader(rings, reader, error);
        if (result < 0 && result != -ENODEV) /* ENODEV is an offline CPU */
            return result;
    }
    return 0;
}

void cpu_rings_enable(struct cpu_rings *rings, bool sideband, bool enable)
{
    FOR_EACH_READER (reader, rings)
        if (reader->ring.control && reader->sideband == sideband)
            ioctl(reader->ring.fd, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

/* A dead sideband event's time stands still. A pinned event that has lost its counter reads as empty. */
static bool is_alive(const struct ring_reader *reader)
{
    uint64_t first[1 + SAMPLE_MEMBERS_MAX] = {0};
    uint64_t second[2] = {0};
    if (!reader->ring.control || read(reader->ring.fd, first, sizeof(first)) <= 0)
        return false;
    return !reader->sideband || (read(reader->ring.fd, second, sizeof(second)) > 0 && second[1] != first[1]);
}

static void reopen(struct cpu_rings *rings, struct ring_reader *reader, bool online)
{
    struct error error;
    count(rings, reader);
    close_reader(reader);
    int result = online ? open_reader(rings, reader, &error) : -ENODEV;
    if (result < 0)
        close_reader(reader);
    if (result < 0 && result != -ENODEV)
        log_warning("%s", error.text);
    if (reader->ring.control)
        ioctl(reader->ring.fd, PERF_EVENT_IOC_ENABLE, 0);
}

void cpu_rings_divide(struct cpu_rings *rings, uint32_t divisor)
{
    rings->divisor = divisor;
    FOR_EACH_READER (reader, rings)
        if (reader->ring.control && !reader->sideband)
            reopen(rings, reader, true);
}

/* Then no CPU has gone, and none need be interrupted to ask. */
static bool all_were_just_sampled(const struct cpu_rings *rings, int64_t now_ns)
{
    size_t sampled = 0;
    FOR_EACH_READER (reader, rings)
        sampled += !reader->sideband && !reader->stream && reader->ring.control &&
                   llabs((int64_t)reader->next_ns - now_ns) < JUST_NOW_NS;
    return (2 + rings->streams) * sampled == rings->merge.count;
}

bool cpu_rings_tend(struct cpu_rings *rings, int64_t now_ns, struct cpus *changed)
{
    if (all_were_just_sampled(rings, now_ns))
        return false;
    struct cpus online = cpus_read("online");
    struct cpus isolated = cpus_read("nohz_full");
    bool opened = false;
    bool listed = cpus_count(&online);
    FOR_EACH_READER (reader, rings) {
        unsigned cpu = reader->cpu;
        bool is_online = !listed || cpus_has(&online, cpu);
        bool was_open = reader->ring.control;
        const struct sample_group *group = group_for(rings, reader);
        if (reader->sideband && !reader->audit) {
            bool spared = was_open && !group && cpus_has(&isolated, cpu); /* a read would interrupt it */
            if (is_online ? spared || is_alive(reader) : !was_open)
                continue;
            reopen(rings, reader, is_online);
            opened |= reader->ring.control != NULL;
            if (was_open || reader->ring.control)
                cpus_add(changed, cpu);
        } else if (cpus_has(changed, cpu)) {
            reopen(rings, reader, is_online);
        } else if (was_open && !reader->audit && group && group->pinned && !is_alive(reader)) {
            log_warning("CPU %u is not being sampled, since other programs have pinned all its counters",
                        cpu);
            reopen(rings, reader, is_online);
        }
    }
    return opened;
}

struct cpus cpu_rings_sampled(const struct cpu_rings *rings)
{
    struct cpus cpus = {0};
    FOR_EACH_READER (reader, rings)
        if (reader->ring.control && !reader->sideband && !reader->stream)
            cpus_add(&cpus, reader->cpu);
    return cpus;
}

bool cpu_rings_worth_reading(const struct cpu_rings *rings)
{
    FOR_EACH_READER (reader, rings) {
        const struct ring *ring = &reader->ring;
        if (rings->merge.ration && reader->sideband && !reader->audit)
            continue;
        /* What is left unread now is still there at the next wake-up. */
        size_t room =
            ring->size - GREATER(reader->sideband ? 0 : rings->sizes.samples_wake_bytes, ring->size / 2);
        if (ring->control && ring_head(ring) - ring->tail > room / 3)
            return true;
    }
    return false;
}

bool cpu_rings_have_sideband(const struct cpu_rings *rings)
{
    FOR_EACH_READER (reader, rings)
        if (reader->sideband && !reader->audit && reader->ring.control &&
            ring_head(&reader->ring) != reader->ring.tail)
            return !rings->merge.ration;
    return false;
}

bool cpu_rings_have_room(const struct cpu_rings *rings)
{
    FOR_EACH_READER (reader, rings)
        if (reader->ring.control && ring_head(&reader->ring) - reader->ring.tail > reader->ring.size / 4 * 3)
            return false;
    return true;
}

bool cpu_rings_are_at_ease(const struct cpu_rings *rings)
{
    FOR_EACH_READER (reader, rings) {
        const struct ring *ring = &reader->ring;
        size_t most = reader->audit
                          ? 0
                          : GREATER(ring->size / 2,
                                    reader->sideband || reader->stream ? 0 : rings->sizes.samples_wake_bytes);
        if (ring->control && ring_head(ring) - ring->tail > most)
            return false;
    }
    return true;
}

bool cpu_rings_crowded(const struct cpu_rings *rings)
{
    FOR_EACH_READER (reader, rings)
        if (reader->crowded && !reader->sideband)
            return true;
    return false;
}

void cpu_rings_close(struct cpu_rings *rings)
{
    FOR_EACH_READER (reader, rings)
        close_reader(reader);
}
