#include "agent/top/top.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "agent/top/page.h"
#include "common/clock.h"
#include "common/log.h"

enum wake_tag {
    WAKE_CAPTURE, /* 0, as capture.h has it */
    WAKE_SIGNAL,
    WAKE_KEY,
};

struct top {
    struct capture capture;
    struct view view;
    struct gauges gauges;
    struct screen screen;
    struct ledger ledger;
    struct courier_link link; /* it leads nowhere */
    int epoll_fd;
    uint64_t lost;
    bool stopping;
};

static void update_books(void *context, struct books *books)
{
    (void)context;
    books->cpu_ns = (uint64_t)clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

static int watch(const struct top *top, int fd, enum wake_tag tag)
{
    return epoll_ctl(top->epoll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN, .data.u32 = tag});
}

static int start(struct top *top, struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (const int *number = (const int[]){SIGTERM, SIGINT, SIGHUP, SIGQUIT, 0}; *number; number++)
        sigaddset(&signals, *number);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    top->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (watch(top, signalfd(-1, &signals, SFD_CLOEXEC), WAKE_SIGNAL) < 0)
        return error_set(error, errno,
                         "cannot set up the event loop: %m. It needs CONFIG_EPOLL and CONFIG_SIGNALFD");
    /* There is no courier to wait for, or to warn of. */
    top->link = (struct courier_link){.socket = -1, .ledger = &top->ledger, .stuck = true, .warned = true};
    top->gauges.counting = &top->capture.counters.counting;
    top->capture.pipeline.viewer = (struct sample_viewer){view_take, &top->view};
    top->capture.counters.viewer = (struct reading_viewer){gauges_take, &top->gauges};
    int result = capture_start(&top->capture, &top->link, top->epoll_fd, error);
    if (result < 0)
        return result;
    limitations_log(top->capture.pipeline.encoder.device.limitations, &(struct limitations){0});
    capture_announce(&top->capture);
    screen_open(&top->screen);
    if (top->screen.reads_keys)
        watch(top, STDIN_FILENO, WAKE_KEY);
    return 0;
}

/* Until a round is called for. */
static void await_round(struct top *top, int64_t deadline_ns)
{
    while (!top->stopping && monotonic_ns() < deadline_ns) {
        struct epoll_event event;
        if (epoll_wait(top->epoll_fd, &event, 1, clock_timeout_ms(deadline_ns, monotonic_ns())) <= 0)
            continue;
        if (event.data.u32 == WAKE_CAPTURE && capture_worth_reading(&top->capture))
            return;
        top->stopping =
            event.data.u32 == WAKE_SIGNAL || (event.data.u32 == WAKE_KEY && screen_quits(&top->screen));
    }
}

/* Naming is left out of the CPU limit, as it has a limit of its own. */
static void refresh(struct top *top, int64_t now_ns)
{
    struct capture *capture = &top->capture;
    int64_t span_ns = now_ns - capture->sealed_ns;
    int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t lost = drops_sum(&capture->pipeline.books.samples_dropped, false);
    view_finish(&top->view, &capture->pipeline.attributor);
    capture->governor.work.excused_ns += (uint64_t)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    capture_seal(capture, now_ns);
    page_draw(&top->screen, capture, &top->view, &top->gauges, span_ns, lost - top->lost);
    top->lost = lost;
    view_clear(&top->view);
    memset(top->gauges.at, 0, sizeof(top->gauges.at));
}

static void show(struct top *top, const struct settings *settings)
{
    struct capture *capture = &top->capture;
    int64_t end_ns = settings->duration_ns ? capture->sealed_ns + settings->duration_ns : INT64_MAX;
    for (int64_t now_ns = capture->sealed_ns; now_ns < end_ns && !top->screen.failure;) {
        int64_t refresh_ns = capture->sealed_ns + settings->interval_ns;
        refresh_ns =
            refresh_ns > end_ns - settings->interval_ns / 4 ? end_ns : refresh_ns; /* no sliver at the end */
        await_round(top, LESSER(now_ns + capture_round_ns(capture), refresh_ns));
        now_ns = monotonic_ns();
        bool due = top->stopping ? !top->screen.in_place : now_ns >= refresh_ns;
        capture_read(capture, now_ns, due);
        if (due)
            refresh(top, now_ns);
        if (top->stopping)
            return;
    }
}

/* The view has what `run` would give the courier. */
int top_run(const struct settings *settings, const struct budget *budget)
{
    size_t view_bytes = budget->queue_bytes + budget->parts[BUDGET_SOCKET];
    struct top top = {0};
    struct arena counter = {0};
    struct arena arena;
    struct error error;
    view_init(&top.view, &counter, view_bytes);
    if (arena_map(&arena, budget->sampler_arena_bytes + counter.used) < 0) {
        log_error("cannot allocate the tables: %m. Lower --memory");
        return EXIT_FAILURE;
    }
    capture_init(&top.capture, &arena, settings, budget, (struct capture_hooks){update_books, NULL});
    view_init(&top.view, &arena, view_bytes);
    int result = start(&top, &error);
    if (result == 0)
        show(&top, settings);
    screen_close(&top.screen);
    if (result == 0 && top.screen.failure && top.screen.failure != EPIPE)
        result = error_set(&error, top.screen.failure, "cannot write to standard output: %s",
                           strerror(top.screen.failure));
    if (result < 0)
        log_error("%s", error.text);
    capture_stop(&top.capture);
    capture_close(&top.capture);
    arena_unmap(&arena);
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
