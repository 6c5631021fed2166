#include "agent/session/session.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "agent/confine/policy.h"
#include "agent/linux/breather.h"
#include "common/log.h"

#define SETTLING_NS (10 * NS_PER_S)
#define LONG_ROUND_NS (200 * NS_PER_MS)
#define TEND_NS (10 * NS_PER_S)
#define DETAIL_NS (60 * NS_PER_S) /* or that many intervals, whichever is the shorter */
#define DETAIL_INTERVALS 6
#define QUIET_PERCENT 2
#define STALL_NS (3 * NS_PER_S) /* less may be a large file on slow flash */

static void confine_worker(const void *session)
{
    policy_filter_files(((const struct session *)session)->settings);
}

static bool can_wait(const void *session)
{
    return cpu_rings_have_room(&((const struct session *)session)->sources.samples.rings);
}

static bool is_behind(const void *session)
{
    return !can_wait(session) &&
           monotonic_ns() - ((const struct session *)session)->sources.samples.read_ns > LONG_ROUND_NS;
}

/* At first every program is new, and the rings need all the agent's time. A late look at a waiting thread may
 * find its history gone. */
static bool may_rest(const void *context)
{
    const struct session *session = context;
    return monotonic_ns() - session->started_ns > SETTLING_NS && !session->sources.waits.rings &&
           cpu_rings_are_at_ease(&session->sources.samples.rings);
}

static void take_signals(void *context)
{
    struct session *session = context;
    for (struct signalfd_siginfo info; read(session->signal_fd, &info, sizeof(info)) > 0;) {
        session->stopping = true;
        session->abandoning |= info.ssi_signo == SIGUSR1;
    }
}

int session_watch(struct session *session, int fd, struct watcher watcher)
{
    session->watchers[session->watcher_count++] = watcher;
    return epoll_ctl(session->scene.epoll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN, .data.u32 = (uint32_t)session->watcher_count});
}

/* The worker comes first, so that it has no copy of the tables. */
int session_open(struct session *session, const struct settings *settings, const struct budget *budget,
                 struct sink *sink, const int *signals, struct error *error)
{
    sigset_t set;
    for (sigemptyset(&set); *signals; signals++)
        sigaddset(&set, *signals);
    sigprocmask(SIG_BLOCK, &set, NULL);
    session->settings = settings;
    breather_set_cpus((unsigned)sysconf(_SC_NPROCESSORS_ONLN));
    if (arena_map_shared(&session->shared, budget->shared_bytes) < 0)
        return error_set(error, errno, "cannot allocate the tables: %m. Lower --memory");
    files_init(&session->files, &session->shared, budget->files, live_box_opener);
    int result = workers_start(&session->files.workers,
                               (struct worker_hooks){confine_worker, can_wait, is_behind, session}, error);
    if (result < 0)
        return result;
    if (arena_map(&session->arena, budget->arena_bytes) < 0)
        return error_set(error, errno, "cannot allocate the tables: %m. Lower --memory");
    struct allotment allotment = allotment_restart(&budget->allotment);
    session_allocate(session, settings, budget->counters, &allotment, sink);
    session->pipeline.books.memory_budget_bytes = settings->memory_bytes;
    uname(&session->scene.names);

    session->scene.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    session->signal_fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (session_watch(session, session->signal_fd, (struct watcher){take_signals, session}) < 0)
        return error_set(error, errno,
                         "cannot set up the event loop: %m. It needs CONFIG_EPOLL, CONFIG_SIGNALFD "
                         "and room under RLIMIT_NOFILE");
    return 0;
}

int session_start(struct session *session, struct error *error)
{
    int result;
    FOR_EACH_SOURCE (&session->sources, row, probe)
        row->source->probe(&session->pipeline.books.limitations);
    FOR_EACH_SOURCE (&session->sources, row, open)
        if ((result = SOURCE_CALL(&session->sources, row, open, error)) < 0)
            return result;
    FOR_EACH_SOURCE (&session->sources, row, survey)
        SOURCE_CALL(&session->sources, row, survey);
    FOR_EACH_SOURCE (&session->sources, row, start)
        SOURCE_CALL(&session->sources, row, start);
    session->started_ns = session->sealed_ns = session->answered_ns = session->pipeline.profile_start_ns;
    session->tend_ns = session->started_ns + TEND_NS;
    breather_start(may_rest, session);
    return 0;
}

bool session_serve(struct session *session, int64_t deadline_ns)
{
    struct epoll_event events[8];
    SINK_CALL(session->pipeline.sink, work, &deadline_ns);
    int count = epoll_wait(session->scene.epoll_fd, events, COUNT_OF(events),
                           clock_timeout_ms(deadline_ns, monotonic_ns()));
    bool source_woke = false;
    if (deadline_ns)
        breather_wake();
    for (int i = 0; i < count; i++) {
        uint32_t number = events[i].data.u32;
        if (number)
            session->watchers[number - 1].wake(session->watchers[number - 1].context);
        source_woke |= !number;
    }
    bool wanted = false;
    FOR_EACH_SOURCE (&session->sources, row, wants_round)
        wanted |= source_woke && SOURCE_CALL(&session->sources, row, wants_round);
    return wanted;
}

static void log_governor(struct session *session, const struct governor *before)
{
    const struct governor *governor = &session->governor;
    if (!before->ration && governor->ration)
        log_warning(
            "forks, execs, renames and mappings have cost more than --cpu-limit, and the agent now follows "
            "only some. Every sample is kept, but those of new processes and new code may show as "
            "[unknown]");
    else if (before->ration && !governor->ration)
        log_info("following every fork, exec, rename and mapping again");
    if (governor->divisor > session->deepest_cut && governor->divisor > 1)
        log_warning("the agent has cost more than --cpu-limit, and now samples at 1/%u of the rate. Weights "
                    "stay right",
                    governor->divisor);
    else if (before->divisor > 1 && governor->divisor == 1)
        log_info("sampling at the whole rate again");
    session->deepest_cut = governor->divisor > 1 ? GREATER(session->deepest_cut, governor->divisor) : 0;
}

static void govern(struct session *session, int64_t now_ns)
{
    struct governor *governor = &session->governor;
    struct books *books = &session->pipeline.books;
    const struct governor before = *governor;
    SINK_CALL(session->pipeline.sink, settle, books);
    governor->work.tables_ns += session->files.allowed_ns;
    session->files.allowed_ns = 0;
    if (governor_judge(governor, now_ns, books->cpu_ns)) {
        FOR_EACH_SOURCE (&session->sources, row, obey)
            SOURCE_CALL(&session->sources, row, obey);
        log_governor(session, &before);
    }
    books->rate_divisor = governor->divisor;
    books->rate_lowered_ns = (uint64_t)governor->lowered_ns;
    books->sideband_rationed_ns = (uint64_t)governor->rationed_ns;
}

static void tend_files(struct session *session, int64_t now_ns, bool thorough)
{
    struct limitations *limitations = &session->pipeline.books.limitations;
    files_end_round(&session->files, thorough);
    if (!workers_stalled_count(&session->files.workers))
        session->answered_ns = now_ns;
    limitations_remove(limitations, LACKS_FILE_ANSWERS);
    limitations_add(limitations, LACKS_FILE_ANSWERS, now_ns - session->answered_ns > STALL_NS);
    if (thorough || session->answered_ns != now_ns)
        session->stopping |= !workers_alive(&session->files.workers);
}

static void read_round(struct session *session, int64_t now_ns, bool sealing)
{
    bool thorough = sealing || now_ns >= session->tend_ns;
    FOR_EACH_SOURCE (&session->sources, row, read)
        SOURCE_CALL(&session->sources, row, read, now_ns);
    FOR_EACH_SOURCE (&session->sources, row, tend) {
        breather_pause();
        SOURCE_CALL(&session->sources, row, tend, now_ns, thorough);
    }
    if (thorough || session->box.cgroups.polled)
        profile_next_generation(&session->pipeline.profile);
    if (thorough) {
        SINK_CALL(session->pipeline.sink, tend, now_ns);
        live_box_tend(&session->box, now_ns);
        session->pipeline.books.events_dropped.count[DROP_CGROUP_TABLE_FULL] =
            session->box.cgroups.table.removals_unnamed;
        session->tend_ns = now_ns + TEND_NS;
    }
    tend_files(session, now_ns, thorough);
    if (!session->scene.ending && governor_due(&session->governor, now_ns))
        govern(session, now_ns);
}

void session_read(struct session *session)
{
    read_round(session, monotonic_ns(), false);
}

/* The first interval and the last have it too. */
static bool is_time_for_detail(struct session *session, int64_t now_ns)
{
    int64_t interval_ns = session->settings->interval_ns;
    if (now_ns < session->detail_ns && !session->scene.ending && !session->always_detailed)
        return false;
    session->detail_ns = now_ns + LESSER(DETAIL_INTERVALS * interval_ns, DETAIL_NS) - interval_ns / 2;
    return true;
}

void session_seal(struct session *session)
{
    struct scene *scene = &session->scene;
    struct time_span span = {session->sealed_ns, monotonic_ns()};
    read_round(session, span.end_ns, true);
    scene->series_count = 0;
    figure_sheet_begin(&scene->figures, span.end_ns, is_time_for_detail(session, span.end_ns));
    FOR_EACH_SOURCE (&session->sources, row, seal) {
        breather_pause();
        SOURCE_CALL(&session->sources, row, seal, &span.end_ns);
    }
    WireBatch series = WIRE_INIT(BATCH);
    series.n_series = scene->series_count;
    series.series = scene->series;
    series.figures = figure_sheet_finish(&scene->figures, span.start_ns);
    pipeline_seal(&session->pipeline, span.end_ns, &series);
    FOR_EACH_SOURCE (&session->sources, row, sealed)
        SOURCE_CALL(&session->sources, row, sealed, span);
    session->sealed_ns = span.end_ns;
    SINK_CALL(session->pipeline.sink, end_interval, span);
}

static int64_t tick(struct session *session, int64_t deadline_ns)
{
    FOR_EACH_SOURCE (&session->sources, row, tick) {
        int64_t next_ns = SOURCE_CALL(&session->sources, row, tick, monotonic_ns());
        deadline_ns = LESSER(deadline_ns, next_ns);
    }
    return deadline_ns;
}

/* An interval at most doubles from one batch to another, so that a collector does not take the box for
 * silent. */
static bool prolongs_interval(struct session *session, int64_t now_ns)
{
    const struct settings *settings = session->settings;
    int64_t span_ns = now_ns - session->sealed_ns;
    int64_t busy_ms = session->scene.load->busy_ms;
    bool is_quiet = (busy_ms - session->quiet_busy_ms) * NS_PER_MS * 100 <
                    settings->interval_ns * QUIET_PERCENT * cpus_count(&settings->sampled);
    bool prolongs =
        is_quiet && !session->pipeline.events.count &&
        span_ns + settings->interval_ns / 2 < LESSER(2 * session->longest_ns, settings->quiet_interval_ns);
    session->quiet_busy_ms = prolongs ? busy_ms : 0;
    session->longest_ns = prolongs ? session->longest_ns : GREATER(session->longest_ns, span_ns);
    return prolongs;
}

static void measure(struct session *session)
{
    const struct settings *settings = session->settings;
    int64_t now_ns = session->started_ns;
    int64_t end_ns = settings->duration_ns ? now_ns + settings->duration_ns : INT64_MAX;
    for (int64_t seal_ns = INT64_MAX;;) {
        seal_ns = LESSER(seal_ns, now_ns + settings->interval_ns); /* a reload may have shortened it */
        seal_ns = seal_ns > end_ns - session->least_tail_ns ? end_ns : seal_ns;
        int64_t round_ns = seal_ns - now_ns;
        FOR_EACH_SOURCE (&session->sources, row, round_ns) {
            int64_t wanted_ns = SOURCE_CALL(&session->sources, row, round_ns);
            round_ns = LESSER(round_ns, wanted_ns);
        }
        int64_t deadline_ns = now_ns + round_ns;
        /* A long round that is nearly due goes with a tick, which spares a wake-up. */
        int64_t early_ns =
            round_ns > 2 * NS_PER_S && deadline_ns < seal_ns ? deadline_ns - NS_PER_S : deadline_ns;
        while (!session->stopping && !session_serve(session, tick(session, deadline_ns)) &&
               monotonic_ns() < early_ns)
            continue;
        now_ns = monotonic_ns();
        if (session->stopping || now_ns >= end_ns)
            return;
        if (now_ns < seal_ns || prolongs_interval(session, now_ns))
            read_round(session, now_ns, false);
        else
            session_seal(session);
        if (now_ns < seal_ns)
            continue;
        now_ns = monotonic_ns();
        seal_ns += ((now_ns - seal_ns) / settings->interval_ns + 1) * settings->interval_ns;
    }
}

int session_run(struct session *session, struct error *error)
{
    measure(session);
    for (size_t i = COUNT_OF(source_table); i-- > 0;)
        if (!(session->sources.left_out & source_table[i].part) && source_table[i].source->stop)
            SOURCE_CALL(&session->sources, &source_table[i], stop);
    session->scene.ending = true;
    session_seal(session);
    FOR_EACH_SOURCE (&session->sources, row, close)
        SOURCE_CALL(&session->sources, row, close);
    return session->files.workers.died ? error_set(error, ECHILD, "the file worker has died, so the run ends")
                                       : 0;
}

void session_close(struct session *session)
{
    workers_stop(&session->files.workers);
    arena_unmap(&session->arena);
    arena_unmap(&session->shared);
}

uint64_t session_kernel_bytes(struct session *session)
{
    uint64_t bytes = 0;
    FOR_EACH_SOURCE (&session->sources, row, kernel_bytes)
        bytes += SOURCE_CALL(&session->sources, row, kernel_bytes);
    return bytes;
}
