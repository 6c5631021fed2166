#include "agent/top/page.h"

#include <inttypes.h>

#include "agent/top/appliance.h"
#include "common/text.h"

enum {
    ITEM_BYTES = 200
};

/* Items, as many to a line as fit. */
struct flow {
    struct screen *screen;
    char line[2 * ITEM_BYTES];
};

static void flow_flush(struct flow *flow)
{
    if (flow->line[0])
        screen_line(flow->screen, "%s", flow->line);
    flow->line[0] = '\0';
}

static void flow_add(struct flow *flow, const char *item)
{
    if (strlen(flow->line) + strlen(item) + 2 > (size_t)LESSER(flow->screen->columns, 120))
        flow_flush(flow);
    text_append(flow->line, sizeof(flow->line), "%s%s", flow->line[0] ? "  " : "", item);
}

static void draw_header(struct screen *screen, const struct session *session, const struct view *view,
                        int64_t span_ns, uint64_t lost)
{
    const struct pipeline *pipeline = &session->pipeline;
    char line[ITEM_BYTES] = "";
    if (view->idle_weight)
        text_append(line, sizeof(line), ", %.0f%% idle",
                    100 * (double)view->idle_weight / (double)view->weight);
    if (lost)
        text_append(line, sizeof(line), ", %" PRIu64 " LOST", lost);
    if (session->governor.divisor > 1)
        text_append(line, sizeof(line), ", at 1/%u of the rate", session->governor.divisor);
    screen_line(screen, "%.24s: %" PRIu64 " samples of %s in %.1fs%s", session->settings->device,
                view->samples, pipeline->profile.streams->event, (double)span_ns / NS_PER_S, line);
    line[0] = '\0';
    for (int i = 0; i < LIMITATIONS; i++)
        if (limitations_has(pipeline->books.limitations, i))
            text_append(line, sizeof(line), " %s", limitation_texts[i].code);
    if (line[0])
        screen_line(screen, "Doing without (see `perfmote check`):%s", line);
}

static void draw_gauges(struct screen *screen, const struct gauges *gauges)
{
    const struct counter_plan *plan = gauges->counting->plan;
    struct flow flow = {.screen = screen};
    for (size_t core = 0; core < plan->core_count; core++) {
        for (size_t want = 0; want < plan->cores[core].want_count; want++) {
            char item[ITEM_BYTES];
            gauges_describe(gauges, core, want, item, sizeof(item));
            flow_add(&flow, item);
        }
    }
    flow_flush(&flow);
}

/* The rows that a list takes, with its title, if it may have that many items. */
static int rows_of(const struct tally *tally, int items)
{
    return tally->keys.count ? 1 + LESSER((int)tally->keys.count + (tally->other > 0), items) : 0;
}

static void draw_list(struct screen *screen, const char *title, struct tally *tally, int items, double whole,
                      bool with_module)
{
    int width = LESSER(screen->columns * 2 / 3, 60);
    if (tally->keys.count)
        screen_line(screen, "  SHARE  %-*s%s", with_module ? width - 7 : 0, title,
                    with_module ? "MODULE" : "");
    const void *key;
    for (uint64_t weight; items-- > (tally->other > 0) && (weight = tally_take_heaviest(tally, &key));) {
        const char *name = key;
        screen_line(screen, "%6.1f%%  %-*.*s%s%s", 100 * (double)weight / whole, with_module ? width - 8 : 0,
                    with_module && screen->in_place ? width - 8 : ITEM_BYTES, name, with_module ? " " : "",
                    with_module ? name + strlen(name) + 1 : "");
    }
    if (tally->other)
        screen_line(screen, "%6.1f%%  [no room to tell apart: raise --memory]",
                    100 * (double)tally->other / whole);
}

void page_draw(struct screen *screen, const struct session *session, struct view *view,
               const struct gauges *gauges, int64_t span_ns, uint64_t lost)
{
    double busy = (double)(view->weight - view->idle_weight);
    screen_begin(screen);
    draw_header(screen, session, view, span_ns, lost);
    draw_gauges(screen, gauges);
    const WireFigures *figures = &session->scene.figures.wire;
    appliance_draw_box(screen, figures);
    int left = screen->rows - screen->row;
    int few = GREATER(left / 8, 1);
    left -= appliance_rows(figures, few);
    left -= rows_of(&view->processes, few) + rows_of(&view->cgroups, few) + rows_of(&view->programs, few);
    draw_list(screen, "FUNCTION", &view->functions, GREATER(left - 1, 3), busy, true);
    draw_list(screen, "PROCESS", &view->processes, few, busy, false);
    draw_list(screen, "CGROUP", &view->cgroups, few, busy, false);
    draw_list(screen, "BPF PROGRAM", &view->programs, few, busy, false);
    appliance_draw_lists(screen, figures, few);
    screen_end(screen);
}
