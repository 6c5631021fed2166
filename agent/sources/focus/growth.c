#include "agent/sources/focus/growth.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "agent/linux/perf_event.h"

#define TICK_NS (50 * NS_PER_MS)
#define CALM_NS_LEAST (200 * NS_PER_MS)
#define CALM_NS_MOST (60 * NS_PER_S)

enum {
    SAMPLES_HZ = 400,
    FIRST_LEVEL = 2,
    DESCRIPTORS = 384,  /* for each 8M of the budget */
    EVENT_BYTES = 1024, /* of the kernel's */
};

/* Primes keep in step with no pattern. Below the first, a burst after a calm would overflow the ring. */
static const uint32_t periods[] = {11, 23, 47, 97, 193, 389, 769, 1543, 3079, 6151, 12289, 49157, 196613};

static const struct code other_stacks = {.name = "[other stacks]", .kind = WIRE_MODULE(PLACEHOLDER)};

struct faulting_thread {
    struct followed_thread followed;
    uint32_t count;
    int fds[];
};

static struct growth *growth_of(struct follower *follower)
{
    return (struct growth *)(void *)((uint8_t *)follower - offsetof(struct growth, follower));
}

static int open_on(struct faulting_thread *thread, const struct perf_event_attr *attr,
                   const struct ring_reader *reader, int leader_fd)
{
    int fd = perf_open_thread(attr, (int)thread->followed.entry.key, (int)reader->cpu, leader_fd);
    thread->fds[thread->count++] = fd;
    return fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, reader->ring.fd) < 0 ? -1 : fd;
}

/* The kernel serves a member before its leader, so a fault's witness is never later than its sample. */
static bool attach(struct follower *follower, struct followed_thread *followed)
{
    struct growth *growth = growth_of(follower);
    struct faulting_thread *thread = (struct faulting_thread *)followed;
    struct perf_event_attr leader = growth->attr;
    leader.disabled = 1;
    FOR_EACH_SIDE_RING (reader, &growth->rings) {
        if (!reader->stream)
            break;
        int fd = open_on(thread, &leader, reader, -1);
        if (fd < 0 || open_on(thread, &growth->witness, reader + growth->rings.cpus, fd) < 0)
            return false;
        ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
    }
    return thread->count;
}

static void detach(struct follower *follower, struct followed_thread *followed)
{
    (void)follower;
    for (struct faulting_thread *thread = (struct faulting_thread *)followed; thread->count;)
        close(thread->fds[--thread->count]);
}

static void forget(struct follower *follower, uint32_t pid)
{
    held_pages_forget(&growth_of(follower)->pages, pid);
}

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    struct growth *growth = state;
    *growth = (struct growth){.follower = {scene, attach, detach, forget, .next = scene->followers}};
    if (!scene->settings->growth[0] && !scene->settings->allow_orders)
        return;
    scene->growth = growth;
    scene->followers = &growth->follower;
    side_rings_init(&growth->rings, scene, 2, arena, allotment);
    size_t events = growth->rings.merge.count;
    uint32_t threads =
        allotment_note(allotment, "growing_threads",
                       LESSER(scene->settings->memory_bytes / MIB * DESCRIPTORS / 8 / events + 1, 1024));
    lru_init(&growth->follower.threads, arena, threads,
             round_up(sizeof(struct faulting_thread) + events * sizeof(int), 8));
    allotment->parts[BUDGET_FOCUS] += threads * events * EVENT_BYTES;
    profile_init(&growth->stacks, arena, LESSER(scene->pipeline->profile.rows.capacity, 2048), 0,
                 growth->rings.stream + 1U);
    uint32_t pages = allotment_note(allotment, "held_pages", LESSER(1024 * allotment->scale, 4096));
    held_pages_init(&growth->pages, arena, pages, scene->box->files);
    allotment_enter(allotment, BUDGET_FOCUS, arena);
}

static void set_level(struct growth *growth, uint8_t level, int64_t now_ns)
{
    growth->faults = 0;
    growth->window_ns = now_ns;
    if (level == growth->level)
        return;
    growth->level = level;
    uint64_t period = growth->attr.sample_period = periods[level];
    FOR_EACH_FOLLOWED (struct faulting_thread, thread, &growth->follower)
        for (uint32_t i = 0; i < thread->count; i += 2)
            ioctl(thread->fds[i], PERF_EVENT_IOC_PERIOD, &period);
}

void growth_order(struct growth *growth, const char *names)
{
    const struct settings *settings = growth->follower.scene->settings;
    bool is_on = *names || *settings->growth;
    if (is_on && !growth->is_on) {
        struct perf_event_attr owner = growth->attr;
        owner.config = PERF_COUNT_SW_DUMMY;
        side_rings_open(&growth->rings, 0, owner);
        owner = growth->witness;
        owner.config = PERF_COUNT_SW_DUMMY;
        side_rings_open(&growth->rings, 1, owner);
    }
    follower_set(&growth->follower, settings->growth, names);
    if (!is_on)
        side_rings_close(&growth->rings);
    /* What an order's processes take from now on is not seen. */
    for (uint32_t i = growth->pages.count; i-- > 0;)
        if (!lru_find(&growth->follower.threads, growth->pages.at[i].pid))
            growth->pages.at[i].faults = 0;
    growth->is_on = is_on;
}

static void start(void *state)
{
    struct growth *growth = state;
    struct scene *scene = growth->rings.scene;
    if (!scene)
        return;
    scene->pipeline->profile.streams[growth->rings.stream].event = WIRE_RETAINED;
    growth->attr = follower_attr(scene, PERF_COUNT_SW_PAGE_FAULTS, SIDE_STACK_BYTES);
    growth->attr.sample_type |= PERF_SAMPLE_ADDR;
    growth->witness = growth->attr;
    growth->witness.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    growth->witness.sample_regs_user = growth->witness.sample_stack_user = 0;
    set_level(growth, FIRST_LEVEL, monotonic_ns());
    growth_order(growth, "");
}

static bool is_crowded(const struct intern *table)
{
    return table->count > table->capacity / 8 * 7 || table->bytes_used > table->bytes_capacity / 8 * 7;
}

static void take_record(void *context, const struct record *record)
{
    struct growth *growth = context;
    struct pipeline *pipeline = growth->rings.scene->pipeline;
    struct attributed_sample *sample = pipeline->sample;
    struct profile *stacks = &growth->stacks;
    uint32_t period = periods[growth->level];
    if (!record->stream) {
        if (record->kind == RECORD_SAMPLE)
            held_pages_witness(&growth->pages, record);
        growth->pages.missed_faults |= record->kind == RECORD_LOST;
        return;
    }
    if (record->kind != RECORD_SAMPLE) {
        uint64_t faults = record->kind == RECORD_LOST ? record->lost * period : 0;
        growth->faults += faults;
        held_pages_spread(&growth->pages, faults);
        struct record loss = *record;
        loss.cpu = WIRE_CPU_UNKNOWN;
        pipeline_take(pipeline, &loss);
        return;
    }
    growth->faults += period;
    growth->rings.scene->governor->work.samples++;
    attributor_explain(&pipeline->attributor, record, sample);
    sample->cpu = WIRE_CPU_UNKNOWN;
    sample->is_young = false;
    if (is_crowded(&stacks->stacks) || is_crowded(&stacks->rows) || is_crowded(&stacks->modules)) {
        sample->user.count = 1;
        sample->user.at[0] = (struct frame){&other_stacks, 0};
    }
    if (profile_add(stacks, sample, record->stream))
        held_pages_add(&growth->pages, record, period, (uint16_t)stacks->last_row);
    else
        scene_lacks(growth->rings.scene, LACKS_TABLE_ROOM, true);
}

/* It lengthens the period at once. Each time that it has to, it waits longer before it shortens it again. */
static void adapt(struct growth *growth, int64_t now_ns)
{
    int64_t span_ns = GREATER(now_ns - growth->window_ns, 2 * TICK_NS);
    uint64_t wanted =
        growth->faults * NS_PER_S / (uint64_t)span_ns * growth->rings.scene->governor->divisor / SAMPLES_HZ;
    uint8_t level = 0;
    while (periods[level] < wanted && level + 1U < COUNT_OF(periods))
        level++;
    if (!growth->follower.threads.count) {
        growth->calm_ns = CALM_NS_LEAST;
        set_level(growth, FIRST_LEVEL, now_ns);
    } else if (level > growth->level) {
        growth->calm_ns = LESSER(GREATER(4 * growth->calm_ns, CALM_NS_LEAST), CALM_NS_MOST);
        set_level(growth, level, now_ns);
    } else if (span_ns > 2 * TICK_NS) {
        growth->needed = GREATER(growth->needed, level);
        bool is_over = now_ns - growth->calm_since_ns > growth->calm_ns;
        set_level(growth, is_over && growth->needed + 1 < growth->level ? growth->needed : growth->level,
                  now_ns);
        if (!is_over)
            return;
    } else {
        return;
    }
    growth->needed = 0;
    growth->calm_since_ns = now_ns;
}

static void read_rings(void *state, int64_t now_ns)
{
    struct growth *growth = state;
    if (!growth->is_on)
        return;
    ring_merge_round(&growth->rings.merge, INT64_MAX, take_record, growth);
    adapt(growth, now_ns);
}

static int64_t tick(void *state, int64_t now_ns)
{
    struct growth *growth = state;
    if (growth->is_on && now_ns >= growth->next_ns) {
        follower_catch_up(&growth->follower, now_ns);
        read_rings(growth, now_ns);
        growth->next_ns = now_ns + TICK_NS * growth->rings.scene->governor->divisor;
    }
    return growth->is_on ? growth->next_ns : INT64_MAX;
}

/* The rows that are in use go to the pipeline's profile, which is at least as large, and come back without
 * the rest. */
static void report(void *state, struct time_span span)
{
    struct growth *growth = state;
    /* A command holds nothing once it has ended, so its last word is from before that. */
    if (!growth->is_on || (growth->follower.scene->settings->command.pid && !growth->follower.threads.count))
        return;
    struct pipeline *pipeline = growth->rings.scene->pipeline;
    struct profile *held = &pipeline->profile;
    struct profile *stacks = &growth->stacks;
    struct sample_stream *stream = &held->streams[growth->rings.stream];
    memset(stacks->samples, 0, stacks->rows.count * sizeof(*stacks->samples));
    memset(stacks->weights, 0, stacks->rows.count * sizeof(*stacks->weights));
    held_pages_sum(&growth->pages, stacks->samples, stacks->weights);
    if (growth->follower.scene->settings->command.pid && !growth->pages.count)
        return;
    for (uint32_t row = 0; row < stacks->rows.count; row++) {
        if (stacks->samples[row])
            profile_copy_row(held, stacks, row, stacks->samples[row], stacks->weights[row]);
        stacks->samples[row] = held->rows.count - 1;
    }
    for (struct held_page *page = growth->pages.at; page < growth->pages.at + growth->pages.count; page++)
        page->row = (uint16_t)stacks->samples[page->row];
    profile_clear(stacks);
    for (uint32_t row = 0; row < held->rows.count; row++)
        profile_copy_row(stacks, held, row, 0, 0);
    stream->kept += held->total;
    stream->continuous = true;
    held->sole_stream = growth->rings.stream;
    pipeline->profile_start_ns = span.start_ns;
    pipeline_seal(pipeline, span.end_ns, NULL);
    held->sole_stream = 0;
    stream->continuous = false;
}

static uint64_t kernel_bytes(const void *state)
{
    const struct growth *growth = state;
    return side_rings_bytes(state) + growth->follower.threads.count * growth->rings.merge.count * EVENT_BYTES;
}

static void close_rings(void *state)
{
    struct growth *growth = state;
    if (growth->is_on)
        follower_set(&growth->follower, "", "");
    side_rings_close(&growth->rings);
}

const struct source growth_source = {.allocate = allocate,
                                     .start = start,
                                     .wants_round = side_rings_want_round,
                                     .tick = tick,
                                     .read = read_rings,
                                     .sealed = report,
                                     .kernel_bytes = kernel_bytes,
                                     .close = close_rings};
