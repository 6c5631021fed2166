#include "agent/top/appliance.h"

#include <inttypes.h>

#include "common/text.h"

enum {
    LINE_BYTES = 240,
    ITEMS_MAX = 8,
};

static const enum figure listed[] = {FIGURE_DROPPED, FIGURE_PROCESS_RSS};

static double amount(const struct figure_line *line, enum figure figure)
{
    return (double)line->values[figure] * figure_kinds[figure].step;
}

static double per_second(const struct figure_line *line, enum figure figure)
{
    return amount(line, figure) * 1000 / line->covered_ms;
}

void appliance_draw_box(struct screen *screen, const WireFigures *figures)
{
    static const struct {
        uint8_t figure;
        bool starts_line;
        float divisor;
        const char *unit;
    } items[] = {
        {FIGURE_MEMORY_AVAILABLE, true, 1 << 20, "M available"},
        {FIGURE_MEMORY_SLAB, false, 1 << 20, "M slab"},
        {FIGURE_PRESSURE_MEMORY, false, 1e7F, "% memory pressure"},
        {FIGURE_TEMPERATURE, false, 1, " C"},
        {FIGURE_CPU_FREQUENCY, false, 1e6F, " MHz"},
        {FIGURE_PACKETS, true, 1, " packets/s"},
        {FIGURE_DROPS, false, 1, " drops/s"},
        {FIGURE_CPU_SOFTIRQ, false, 1e7F, "% softirq"},
        {FIGURE_CONNTRACK, false, 1, " connections"},
    };
    struct figure_line box = {0};
    char text[LINE_BYTES] = "";
    for (struct figure_reader reader = {.wire = figures}; figures_next(&reader, &box) && *box.subject;)
        continue;
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        enum figure figure = items[i].figure;
        double value =
            figure_kinds[figure].rule == WIRE_RULE(ADD) ? per_second(&box, figure) : amount(&box, figure);
        if (figure_is_in(&box, figure))
            text_append(text, sizeof(text), "%s%.0f%s", *text ? ", " : "", value / items[i].divisor,
                        items[i].unit);
        if (*text && (i + 1 == COUNT_OF(items) || items[i + 1].starts_line)) {
            screen_line(screen, "%s", text);
            *text = '\0';
        }
    }
}

/* The line with the most of that figure, of those that come after the last one in that order. */
static bool next_largest(const WireFigures *figures, enum figure figure, struct figure_line *last)
{
    struct figure_line best = {0};
    struct figure_line line;
    for (struct figure_reader reader = {.wire = figures}; figures_next(&reader, &line);) {
        int64_t value = line.values[figure];
        bool is_later = !last->set || value < last->values[figure] ||
                        (value == last->values[figure] && line.subject > last->subject);
        if (figure_is_in(&line, figure) && is_later && !text_after(line.subject, "0 ") &&
            (!best.set || value > best.values[figure]))
            best = line;
    }
    *last = best;
    return best.set;
}

int appliance_rows(const WireFigures *figures, int items)
{
    int rows = 0;
    for (size_t i = 0; i < COUNT_OF(listed); i++) {
        struct figure_line line = {0};
        for (int shown = 0; shown < LESSER(items, ITEMS_MAX) && next_largest(figures, listed[i], &line);
             shown++)
            rows += 1 + !shown;
    }
    return rows;
}

static void draw_drop(struct screen *screen, const struct figure_line *line)
{
    int reason_bytes = (int)strcspn(line->subject, " ");
    const char *interface = line->subject + reason_bytes + 1;
    int interface_bytes = (int)strcspn(interface, " /");
    if (text_after(interface, FIGURE_FOREIGN_INTERFACE))
        interface_bytes = (int)strlen(interface = "[other namespace]");
    screen_line(screen, "%7.0f  %-24.*s %.*s", per_second(line, FIGURE_DROPPED), reason_bytes, line->subject,
                interface_bytes, interface);
}

void appliance_draw_lists(struct screen *screen, const WireFigures *figures, int items)
{
    static const char *const titles[] = {"DROPS/S  REASON                   INTERFACE",
                                         "    RSS   GROWTH  PID AND PROCESS"};
    for (size_t i = 0; i < COUNT_OF(listed); i++) {
        struct figure_line line = {0};
        for (int shown = 0; shown < LESSER(items, ITEMS_MAX) && next_largest(figures, listed[i], &line);
             shown++) {
            if (!shown)
                screen_line(screen, "%s", titles[i]);
            if (listed[i] == FIGURE_DROPPED)
                draw_drop(screen, &line);
            else
                screen_line(screen, "%6.1fM %+7" PRId64 "K  %s", amount(&line, FIGURE_PROCESS_RSS) / MIB,
                            line.values[FIGURE_PROCESS_GROWTH], line.subject);
        }
    }
}
