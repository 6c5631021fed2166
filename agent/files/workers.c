#include "agent/files/workers.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/linux/breather.h"
#include "common/clock.h"

/* On a busy box, any job may take the first. The second leaves time to stop within 3 s. */
#define PATIENCE_LEAST_NS (100 * NS_PER_MS)
#define PATIENCE_MOST_NS NS_PER_S
#define LOOK_NS (20 * NS_PER_MS)
#define FAREWELL_NS (200 * NS_PER_MS)

enum {
    INHERITED_MAX = 1024 /* descriptors */
};

enum desk_state {
    DESK_FREE,
    DESK_AWAITED,
    DESK_LEFT, /* the loop has gone on without the job; or the thread has yet to start */
};

struct desk {
    _Atomic uint32_t state;
    file_job *job;
    file_job *tidy;
    bool may_rest;
    const struct worker_hooks *hooks;
    _Alignas(16) uint8_t form[];
};

static struct desk *desk_at(const struct workers *workers, uint32_t number)
{
    return (struct desk *)(workers->desks + number * workers->desk_bytes);
}

void workers_init(struct workers *workers, struct arena *shared, uint32_t count, size_t extra_bytes)
{
    *workers = (struct workers){.count = LESSER(count, WORKERS_MAX), .cpu = -1};
    workers->desk_bytes = round_up(sizeof(struct desk) + FORM_BYTES + extra_bytes, 16);
    workers->desks = arena_take(shared, workers->count * workers->desk_bytes);
}

/* For under a second, or with 0 for ever. The call takes a time in two words, whatever time_t is. */
static void await_change(struct desk *desk, enum desk_state from, long timeout_ns)
{
    syscall(SYS_futex, &desk->state, FUTEX_WAIT, from, timeout_ns ? (long[]){0, timeout_ns} : NULL);
}

static void announce(struct desk *desk, enum desk_state state)
{
    desk->state = state;
    syscall(SYS_futex, &desk->state, FUTEX_WAKE, 1);
}

static bool may_rest(const void *desk)
{
    return ((const struct desk *)desk)->may_rest;
}

static void *serve(void *argument)
{
    struct desk *desk = argument;
    desk->hooks->confine(desk->hooks->context);
    for (announce(desk, DESK_FREE);;) {
        while (desk->state == DESK_FREE)
            await_change(desk, DESK_FREE, 0);
        breather_start(may_rest, desk);
        desk->job(desk->form);
        if (atomic_compare_exchange_strong(&desk->state, &(uint32_t){DESK_AWAITED}, DESK_FREE)) {
            syscall(SYS_futex, &desk->state, FUTEX_WAKE, 1);
            continue;
        }
        if (desk->tidy)
            desk->tidy(desk->form);
        desk->state = DESK_FREE;
    }
    return NULL;
}

/* It may outlive the agent, so it must keep no lock, socket or pipe of the agent's, not even the log's. */
static void be_workers(const struct workers *workers, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    if (syscall(SYS_close_range, 0, ~0U, 0) < 0)
        for (int fd = 0; fd < INHERITED_MAX; fd++)
            close(fd);
    for (uint32_t i = 1; i < workers->count; i++)
        pthread_create(&(pthread_t){0}, NULL, serve, desk_at(workers, i));
    serve(desk_at(workers, 0));
}

int workers_start(struct workers *workers, struct worker_hooks hooks, struct error *error)
{
    workers->hooks = hooks;
    for (uint32_t i = 0; i < workers->count; i++)
        *desk_at(workers, i) = (struct desk){.state = DESK_LEFT, .hooks = &workers->hooks};
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid < 0)
        return error_set(error, errno, "cannot start the file worker: %m. Allow the agent more processes");
    if (pid == 0)
        be_workers(workers, parent);
    workers->pid = pid;
    clock_getcpuclockid(pid, &workers->cpu_clock);
    while (desk_at(workers, 0)->state == DESK_LEFT && workers_alive(workers))
        await_change(desk_at(workers, 0), DESK_LEFT, LOOK_NS);
    return 0;
}

bool workers_alive(struct workers *workers)
{
    workers->died |= workers->pid && waitpid(workers->pid, NULL, WNOHANG) != 0;
    return !workers->died;
}

static void quit(void *form)
{
    (void)form;
    _exit(EXIT_SUCCESS);
}

void workers_stop(struct workers *workers)
{
    if (!workers->pid || !workers_offer(workers, UINT64_MAX))
        return;
    struct desk *desk = desk_at(workers, workers->offered);
    desk->job = quit;
    announce(desk, DESK_LEFT);
    for (int64_t end_ns = monotonic_ns() + FAREWELL_NS; workers_alive(workers) && monotonic_ns() < end_ns;)
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
}

bool workers_stalled(const struct workers *workers, uint64_t subject)
{
    for (uint32_t i = 0; i < workers->count; i++)
        if (workers->subjects[i] == subject && desk_at(workers, i)->state == DESK_LEFT)
            return true;
    return false;
}

uint32_t workers_stalled_count(const struct workers *workers)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < workers->count; i++)
        count += workers->subjects[i] && desk_at(workers, i)->state == DESK_LEFT;
    return count;
}

void *workers_offer(struct workers *workers, uint64_t subject)
{
    if (workers->died || workers_stalled(workers, subject))
        return NULL;
    for (uint32_t i = 0; i < workers->count; i++) {
        if (desk_at(workers, i)->state != DESK_FREE)
            continue;
        workers->offered = i;
        workers->subjects[i] = subject;
        return desk_at(workers, i)->form;
    }
    return NULL;
}

/* The usual thread runs in the loop's place. Waking another CPU costs three times as much, and on a busy one
 * the job would wait for a turn. With -1 it may run wherever the loop may. */
static void tie_to_cpu(struct workers *workers, int cpu)
{
    if (workers->offered || cpu == workers->cpu)
        return;
    cpu_set_t cpus = {0};
    if (cpu < 0)
        sched_getaffinity(0, sizeof(cpus), &cpus);
    else
        CPU_SET(cpu, &cpus);
    sched_setaffinity(workers->pid, sizeof(cpus), &cpus);
    workers->cpu = cpu;
}

/* A job that is computing will end, however slow the box. */
static bool may_wait(const struct workers *workers, int64_t waited_ns, int64_t *cpu_ns)
{
    int64_t before_ns = *cpu_ns;
    if (waited_ns + LOOK_NS >= PATIENCE_LEAST_NS)
        *cpu_ns = clock_ns(workers->cpu_clock);
    return waited_ns < PATIENCE_LEAST_NS ||
           (waited_ns < PATIENCE_MOST_NS &&
            (*cpu_ns - before_ns > LOOK_NS / 4 || workers->hooks.can_wait(workers->hooks.context)));
}

bool workers_run(struct workers *workers, file_job *job, file_job *tidy)
{
    struct desk *desk = desk_at(workers, workers->offered);
    if (!workers->pid) {
        job(desk->form);
        return true;
    }
    desk->job = job;
    desk->tidy = tidy;
    desk->may_rest = breather_is_at_ease();
    breather_pause();
    tie_to_cpu(workers, sched_getcpu());
    announce(desk, DESK_AWAITED);
    /* Only what it has slept counts: time in which the whole agent stood still says nothing of the job. */
    for (int64_t waited_ns = 0, cpu_ns = 0;
         desk->state == DESK_AWAITED && may_wait(workers, waited_ns, &cpu_ns); waited_ns += LOOK_NS)
        await_change(desk, DESK_AWAITED, LOOK_NS);
    if (!atomic_compare_exchange_strong(&desk->state, &(uint32_t){DESK_AWAITED}, DESK_LEFT))
        return true;
    tie_to_cpu(workers, -1);
    return false;
}
