#include "agent/top/top.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/top/page.h"
#include "common/log.h"

struct top {
    struct sink sink; /* first */
    struct session session;
    struct view view;
    struct gauges gauges;
    struct screen screen;
    uint64_t lost;
};

static void settle(struct sink *sink, struct books *books)
{
    books->cpu_ns = (uint64_t)files_cpu_ns(&((struct top *)sink)->session.files);
}

static void take_profile(struct sink *sink, const struct profile *profile, struct time_span span,
                         const WireBatch *series)
{
    (void)span, (void)series;
    view_take(&((struct top *)sink)->view, profile);
}

static void take_reading(struct sink *sink, const struct reading_interval *interval, const WireBatch *reading)
{
    (void)interval;
    if (reading)
        gauges_take(&((struct top *)sink)->gauges, reading->readings[0]);
}

/* Naming is left out of the CPU limit, as it has a limit of its own. */
static void refresh(struct sink *sink, struct time_span span)
{
    struct top *top = (struct top *)sink;
    struct session *session = &top->session;
    if (session->stopping && top->screen.in_place)
        return;
    int64_t cpu_ns = files_cpu_ns(&session->files);
    uint64_t lost = drops_sum(&session->pipeline.books.samples_dropped, false);
    view_finish(&top->view, &session->box);
    session->governor.work.excused_ns += (uint64_t)(files_cpu_ns(&session->files) - cpu_ns);
    page_draw(&top->screen, session, &top->view, &top->gauges, span.end_ns - span.start_ns, lost - top->lost);
    top->lost = lost;
    view_clear(&top->view);
    memset(top->gauges.at, 0, sizeof(top->gauges.at));
    session->stopping |= top->screen.failure != 0;
}

static void take_keys(void *context)
{
    struct top *top = context;
    top->session.stopping |= screen_quits(&top->screen);
}

/* The view has what `run` would give the courier. */
static int start(struct top *top, const struct settings *settings, struct budget budget, struct error *error)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, 0};
    struct session *session = &top->session;
    const size_t *parts = budget.allotment.parts;
    size_t view_bytes = budget.queue_bytes + parts[BUDGET_SOCKET];
    struct arena counter = {0};
    view_init(&top->view, &counter, view_bytes);
    budget.arena_bytes += counter.used - parts[BUDGET_ENCODING] - parts[BUDGET_SYMBOLS];
    int result = session_open(session, settings, &budget, &top->sink, signals, error);
    if (result < 0)
        return result;
    view_init(&top->view, &session->arena, view_bytes);
    top->gauges.counting = &session->sources.counters.counting;
    session->always_detailed = true;
    session->least_tail_ns = settings->interval_ns / 4;
    if ((result = session_start(session, error)) < 0)
        return result;
    limitations_log(session->pipeline.books.limitations, &(struct limitations){0});
    samples_announce(&session->sources.samples);
    screen_open(&top->screen);
    if (top->screen.reads_keys)
        session_watch(session, STDIN_FILENO, (struct watcher){take_keys, top});
    return 0;
}

int top_run(const struct settings *settings, const struct budget *budget)
{
    struct top top = {.sink = {.settle = settle,
                               .take_profile = take_profile,
                               .take_reading = take_reading,
                               .end_interval = refresh}};
    struct error error;
    int result = start(&top, settings, *budget, &error);
    if (result == 0)
        result = session_run(&top.session, &error);
    screen_close(&top.screen);
    if (result == 0 && top.screen.failure && top.screen.failure != EPIPE)
        result = error_set(&error, top.screen.failure, "cannot write to standard output: %s",
                           strerror(top.screen.failure));
    if (result < 0)
        log_error("%s", error.text);
    session_close(&top.session);
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
