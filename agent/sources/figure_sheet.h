/* The figures that the sources give for one batch. */
#pragma once

#include "common/arena.h"
#include "common/figures.h"

enum {
    FIGURE_SUBJECT_BYTES = 192
};

struct figure_sheet {
    WireFigures wire;
    struct figure_line box; /* all sources add to it. It covers the interval, and always has room */
    size_t capacity;        /* in lines */
    /* Detail that changes little is told every few intervals, which spares the link. */
    bool tells_all;
    uint32_t now_ms;
};

void figure_sheet_init(struct figure_sheet *sheet, struct arena *arena, size_t lines);
void figure_sheet_begin(struct figure_sheet *sheet, int64_t now_ns, bool tells_all);

/* Adds a line of at most four figures, measured since *since_ms, and moves that up to now. False, with
 * nothing changed, if there is no room: the caller keeps its amounts for the next batch. */
bool figure_sheet_add(struct figure_sheet *sheet, const struct figure_line *line, uint32_t *since_ms,
                      const char *subject, ...) PRINTF_LIKE(4);

/* Whether that many more lines of a usual size would fit. */
bool figure_sheet_has_room(const struct figure_sheet *sheet, size_t lines);

/* Adds the box's line. */
WireFigures *figure_sheet_finish(struct figure_sheet *sheet, int64_t since_ns);

/* A counter of the kernel's may have 32 bits, and some start again. */
static inline uint64_t counter_increase(uint64_t before, uint64_t now)
{
    if (now >= before)
        return now - before;
    return before >> 31 == 1 ? (uint32_t)(now - before) : now;
}

static inline uint32_t figure_sheet_ms(int64_t time_ns)
{
    return (uint32_t)(time_ns / NS_PER_MS);
}
