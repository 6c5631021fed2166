#include "agent/sources/focus/waits.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "agent/files/process_job.h"
#include "agent/linux/perf_event.h"
#include "agent/linux/procfs.h"
#include "agent/pipeline/decode/record.h"
#include "agent/sources/focus/switch_history.h"

enum {
    GAP_MS_LEAST = 10,
    GAP_MS_CHOICES = 21,
    /* The kernel copies this at each switch. The rest is read when it is wanted, since a waiting stack stands
     * still. */
    COPY_BYTES = 1024,
    STACK_BYTES_MAX = 1 << 20,
    REREADS = 4, /* in a poll, of the states of threads whose wait goes on */
    RINGS_MAX = 1024,
    THREADS_PER_RING = 16,
    FLOOD_SWITCHES = 500, /* of one thread between two polls */
    RESTS_MAX = 15,
    SWITCH_BYTES = 250, /* in a ring, without the copy */
};

struct waiting_thread {
    struct followed_thread followed;
    int64_t since_ns; /* it has been followed */
    struct ring ring;
    uint32_t head; /* of the ring, at a poll that found the thread's last switch */
    uint32_t polled_head;
    uint32_t resumed_head; /* what is older is from before a rest */
    uint8_t rests;         /* polls that are left of one */
    uint8_t rested;
    uint8_t floods;  /* in a row */
    bool is_settled; /* so that nothing has changed while the head is the same */
    uint8_t state;
    uint32_t row;
    uint64_t profile; /* that has the row, plus 1 */
    uint64_t disk_pc; /* where it was last seen to wait for a disk */
};

struct poll {
    struct waits *waits;
    int64_t time_ns;
    uint64_t weight;
};

static bool open_ring(struct waits *waits, struct waiting_thread *thread)
{
    int fd = perf_open_thread(&waits->attr, (int)thread->followed.entry.key, -1, -1);
    *thread = (struct waiting_thread){thread->followed, thread->since_ns, .disk_pc = thread->disk_pc};
    if (fd < 0 || ring_map_overwritten(&thread->ring, fd, waits->ring_bytes) < 0)
        return false;
    waits->rings++;
    return true;
}

static bool attach(struct follower *follower, struct followed_thread *followed)
{
    struct waits *waits = (struct waits *)follower;
    struct waiting_thread *thread = (struct waiting_thread *)followed;
    thread->since_ns = monotonic_ns();
    return waits->rings == waits->rings_max || open_ring(waits, thread);
}

static void detach(struct follower *follower, struct followed_thread *followed)
{
    struct ring *ring = &((struct waiting_thread *)followed)->ring;
    ((struct waits *)follower)->rings -= ring->control != NULL;
    ring_close(ring);
}

/* The thread that has had its ring longest gives it to the one that has been without longest. */
static void pass_ring_on(struct waits *waits)
{
    struct follower *follower = &waits->follower;
    struct waiting_thread *first[2] = {0}; /* without a ring, and with one */
    FOR_EACH_FOLLOWED (struct waiting_thread, thread, follower)
        if (!first[thread->ring.control != NULL])
            first[thread->ring.control != NULL] = thread;
    if (!first[0])
        return;
    if (waits->rings == waits->rings_max && first[1]) {
        detach(follower, &first[1]->followed);
        lru_use(&follower->threads, first[1]->followed.entry.key);
    }
    open_ring(waits, first[0]);
    lru_use(&follower->threads, first[0]->followed.entry.key);
}

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    struct waits *waits = state;
    size_t page = (size_t)getpagesize();
    *waits = (struct waits){{scene, attach, detach, .next = scene->followers},
                            .ring_bytes = GREATER(8 * KIB, page)};
    if (!scene->settings->waits[0] && !scene->settings->allow_orders)
        return;
    scene->waits = waits;
    scene->followers = &waits->follower;
    waits->stream = scene->streams_taken++;
    waits->scratch = arena_take(arena, waits->ring_bytes);
    waits->rings_max = allotment_note(
        allotment, "waiting_threads",
        LESSER(scene->settings->memory_bytes / 12 / (waits->ring_bytes + page) + 1, RINGS_MAX));
    lru_init(&waits->follower.threads, arena, waits->rings_max * THREADS_PER_RING,
             sizeof(struct waiting_thread));
    allotment->parts[BUDGET_FOCUS] += waits->rings_max * (waits->ring_bytes + page);
    allotment_enter(allotment, BUDGET_FOCUS, arena);
}

void waits_order(struct waits *waits, const char *names)
{
    struct scene *scene = waits->follower.scene;
    bool is_on = follower_set(&waits->follower, scene->settings->waits, names);
    scene->pipeline->profile.streams[waits->stream].continuous = is_on;
    if (!is_on || !waits->next_ns)
        waits->polled_ns = waits->next_ns = is_on ? monotonic_ns() : 0;
}

static void start(void *state)
{
    struct waits *waits = state;
    struct scene *scene = waits->follower.scene;
    if (!waits->stream)
        return;
    scene->pipeline->profile.streams[waits->stream].event = WIRE_WAIT;
    waits->attr = follower_attr(scene, PERF_COUNT_SW_CONTEXT_SWITCHES, COPY_BYTES);
    waits->attr.context_switch = waits->attr.write_backward = 1;
    if (waits->attr.sample_stack_user)
        waits->attr.sample_max_stack = 1;
    waits->dice = (uint32_t)monotonic_ns();
    waits_order(waits, "");
}

static uint32_t roll(struct waits *waits)
{
    waits->dice = waits->dice * 1664525 + 1013904223;
    return waits->dice >> 4;
}

static uint8_t read_state(const struct waiting_thread *thread)
{
    char letter = procfs_thread_state(thread->followed.pid, (uint32_t)thread->followed.entry.key);
    if (letter == 'D' || letter == 'R')
        return letter == 'D' ? WIRE_STATE(DISK) : WIRE_STATE(RUNNABLE);
    return letter && letter != 'Z' && letter != 'X' ? WIRE_STATE(SLEEPING) : WIRE_STATE(ON_CPU);
}

/* For a thread that has left no sample, the kernel tells only its stack pointer and where it is. */
static bool make_up(const struct waits *waits, struct record *record, uint64_t words[3])
{
    const struct scene *scene = waits->follower.scene;
    const struct machine *machine = scene->pipeline->attributor.unwinder.machine;
    uint64_t sp;
    if (!files_read_call(scene->box->files, record->pid, record->tid, &sp, &words[0]))
        return false;
    record->sample = (struct sample_record){.user = {(const uint8_t *)words, 1}, .is_made_up = true};
    if (!machine)
        return true;
    machine = machine->narrow && sp <= UINT32_MAX ? machine->narrow : machine;
    struct user_state *state = &record->sample.state;
    *state = (struct user_state){(const uint8_t *)(words + 1), .word_bytes = machine->word_bytes};
    for (unsigned bit = 0, count = 1; bit < machine->from_perf.count && count < 3; bit++) {
        unsigned number = register_at(machine->from_perf, bit);
        if (number == machine->sp || number == machine->pc) {
            state->register_mask |= UINT64_C(1) << bit;
            words[count++] = number == machine->sp ? sp : words[0];
        }
    }
    return true;
}

static void add_wait(const struct poll *poll, struct waiting_thread *thread, struct record *record)
{
    struct scene *scene = poll->waits->follower.scene;
    record->kind = RECORD_SAMPLE;
    record->stream = poll->waits->stream;
    record->cpu = WIRE_CPU_UNKNOWN;
    record->time_ns = (uint64_t)poll->time_ns;
    record->sample.period = poll->weight;
    record->sample.wait = thread->state;
    record->sample.state.room_bytes = STACK_BYTES_MAX;
    if (record->sample.state.registers)
        scene->box->rest->tid = 0;
    pipeline_take(scene->pipeline, record);
    scene->governor->work.samples++;
    thread->row = scene->pipeline->profile.last_row;
    thread->profile = scene->pipeline->profiles_sealed + 1;
}

static void look_afresh(const struct poll *poll, struct waiting_thread *thread)
{
    struct waits *waits = poll->waits;
    struct record record = {.pid = thread->followed.pid, .tid = (uint32_t)thread->followed.entry.key};
    struct past_switch found = {.is_last = true};
    uint64_t words[3];
    thread->head = (uint32_t)ring_head(&thread->ring);
    thread->state = WIRE_STATE(ON_CPU);
    bool has_switched = thread->head != thread->resumed_head;
    bool is_known = !has_switched || switch_history_find(&thread->ring, waits->scratch,
                                                         (uint64_t)poll->time_ns, roll(waits), &found);
    thread->is_settled = is_known && found.is_last;
    if (!is_known || (has_switched && !found.is_out))
        return;
    uint8_t state = found.is_last && !found.was_preempted ? read_state(thread) : WIRE_STATE(ON_CPU);
    if (found.sample)
        record_decode(
            &record,
            &(struct record_layout){waits->attr.sample_type, .user_registers = waits->attr.sample_regs_user},
            found.sample, found.sample_bytes);
    else if (!found.is_last || state == WIRE_STATE(RUNNABLE) || !make_up(waits, &record, words))
        record.sample.is_made_up = true;
    uint64_t pc = record.sample.user.count ? call_chain_at(record.sample.user, 0) : 0;
    if (!has_switched && (state == WIRE_STATE(ON_CPU) || state == WIRE_STATE(RUNNABLE)))
        return;
    if (found.was_preempted)
        state = WIRE_STATE(RUNNABLE);
    else if (state == WIRE_STATE(ON_CPU) ||
             thread->head != (uint32_t)ring_head(&thread->ring)) /* the wait is over */
        state = pc && pc == thread->disk_pc ? WIRE_STATE(DISK) : WIRE_STATE(SLEEPING);
    else if (state == WIRE_STATE(DISK) || (state == WIRE_STATE(SLEEPING) && pc == thread->disk_pc))
        thread->disk_pc = state == WIRE_STATE(DISK) ? pc : 0;
    thread->state = state;
    if (poll->weight)
        add_wait(poll, thread, &record);
}

/* A sleeper may have been woken, and found no CPU. */
static void look(const struct poll *poll, struct waiting_thread *thread, bool rereads)
{
    struct pipeline *pipeline = poll->waits->follower.scene->pipeline;
    bool is_same = thread->is_settled && thread->head == (uint32_t)ring_head(&thread->ring);
    if (is_same && thread->state == WIRE_STATE(ON_CPU))
        return;
    if (is_same && thread->profile == pipeline->profiles_sealed + 1 &&
        (!rereads || thread->state == WIRE_STATE(RUNNABLE) || read_state(thread) == thread->state))
        pipeline_take_again(pipeline, thread->row, poll->weight, poll->time_ns);
    else
        look_afresh(poll, thread);
    /* A short wait is over by the time it is looked at. One that is going on now tells where the thread waits
     * for a disk. */
    if (!thread->is_settled && thread->state == WIRE_STATE(SLEEPING) && rereads &&
        roll(poll->waits) % 4 == 0) {
        look_afresh(&(struct poll){poll->waits, INT64_MAX, 0}, thread);
        thread->is_settled = false;
    }
}

/* Each switch of a watched thread costs it microseconds, so one that keeps up a flood of them is watched ever
 * less often. The looks on either side of a rest each stand for half of it. */
static void look_or_rest(struct poll poll, struct waiting_thread *thread, bool rereads)
{
    uint32_t head = (uint32_t)ring_head(&thread->ring);
    uint32_t switches = (thread->polled_head - head) / (SWITCH_BYTES + poll.waits->attr.sample_stack_user);
    thread->polled_head = head;
    if (thread->rests) {
        thread->resumed_head = head;
        thread->is_settled = false;
        if (!--thread->rests)
            ioctl(thread->ring.fd, PERF_EVENT_IOC_ENABLE, 0);
        return;
    }
    thread->floods = switches < FLOOD_SWITCHES ? 0 : (uint8_t)LESSER(thread->floods + 1, RESTS_MAX + 2);
    thread->rests = (uint8_t)GREATER(thread->floods - 2, 0);
    poll.weight += poll.weight * (thread->rested + thread->rests) / 2;
    thread->rested = thread->rests;
    look(&poll, thread, rereads);
    if (thread->rests)
        ioctl(thread->ring.fd, PERF_EVENT_IOC_DISABLE, 0);
}

/* It looks at the instant that was planned. By now the agent has itself taken a CPU from someone. */
static int64_t tick(void *state, int64_t now_ns)
{
    struct waits *waits = state;
    struct follower *follower = &waits->follower;
    if (!waits->next_ns || now_ns < waits->next_ns)
        return waits->next_ns ? waits->next_ns : INT64_MAX;
    struct poll poll = {waits, .time_ns = waits->next_ns};
    uint32_t position = waits->turn += REREADS;
    FOR_EACH_FOLLOWED (struct waiting_thread, thread, follower) {
        int64_t span_ns = poll.time_ns - GREATER(waits->polled_ns, thread->since_ns);
        if (span_ns <= 0 || !thread->ring.control)
            continue;
        poll.weight = (uint64_t)span_ns * follower->threads.count / waits->rings;
        look_or_rest(poll, thread, position++ % waits->rings < REREADS);
    }
    pass_ring_on(waits);
    follower_catch_up(follower, now_ns);
    waits->polled_ns = poll.time_ns;
    int64_t gap_ms =
        GAP_MS_LEAST + (follower->threads.count ? roll(waits) % GAP_MS_CHOICES : 2 * GAP_MS_CHOICES);
    /* An agent that was held up goes back to the instants that it missed. */
    int64_t lag_ns = monotonic_ns() - poll.time_ns;
    return waits->next_ns = poll.time_ns +
                            (lag_ns > GAP_MS_LEAST * NS_PER_MS && lag_ns < NS_PER_S ? 0 : lag_ns) +
                            gap_ms * NS_PER_MS * follower->scene->governor->divisor;
}

static uint64_t kernel_bytes(const void *state)
{
    const struct waits *waits = state;
    return waits->rings * (waits->ring_bytes + (size_t)getpagesize());
}

static void close_rings(void *state)
{
    if (((struct waits *)state)->stream)
        follower_set(state, "", "");
}

const struct source wait_source = {
    .allocate = allocate, .start = start, .tick = tick, .kernel_bytes = kernel_bytes, .close = close_rings};
