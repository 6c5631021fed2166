#include "agent/sources/figure_sheet.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    LINE_VALUES_MAX = 4,
    MEAN_SUBJECT_BYTES = 40,
};

void figure_sheet_init(struct figure_sheet *sheet, struct arena *arena, size_t lines)
{
    *sheet = (struct figure_sheet){WIRE_INIT(FIGURES), .capacity = lines};
    sheet->wire.line_figures = ARENA_ARRAY(arena, uint64_t, lines + 1);
    sheet->wire.line_covered_ms = ARENA_ARRAY(arena, uint32_t, lines + 1);
    sheet->wire.values = ARENA_ARRAY(arena, int64_t, lines * LINE_VALUES_MAX + FIGURES);
    sheet->wire.subjects.data = arena_take(arena, lines * MEAN_SUBJECT_BYTES + 1);
}

void figure_sheet_begin(struct figure_sheet *sheet, int64_t now_ns, bool tells_all)
{
    WireFigures *wire = &sheet->wire;
    wire->n_line_figures = wire->n_line_covered_ms = wire->n_values = wire->subjects.len = 0;
    sheet->box.set = 0;
    sheet->tells_all = tells_all;
    sheet->now_ms = figure_sheet_ms(now_ns);
}

static void append(struct figure_sheet *sheet, const struct figure_line *line, uint32_t since_ms,
                   const char *subject)
{
    WireFigures *wire = &sheet->wire;
    wire->line_figures[wire->n_line_figures++] = line->set;
    wire->line_covered_ms[wire->n_line_covered_ms++] = GREATER(sheet->now_ms - since_ms, 1);
    memcpy(wire->subjects.data + wire->subjects.len, subject, strlen(subject) + 1);
    wire->subjects.len += strlen(subject) + 1;
    for (int figure = 0; figure < FIGURES; figure++)
        if (figure_is_in(line, figure))
            wire->values[wire->n_values++] = line->values[figure];
}

bool figure_sheet_add(struct figure_sheet *sheet, const struct figure_line *line, uint32_t *since_ms,
                      const char *subject, ...)
{
    char text[FIGURE_SUBJECT_BYTES];
    va_list arguments;
    va_start(arguments, subject);
    vsnprintf(text, sizeof(text), subject, arguments);
    va_end(arguments);
    if (sheet->wire.n_line_figures == sheet->capacity ||
        sheet->wire.subjects.len + strlen(text) >= sheet->capacity * MEAN_SUBJECT_BYTES)
        return false;
    append(sheet, line, *since_ms, text);
    *since_ms = sheet->now_ms;
    return true;
}

bool figure_sheet_has_room(const struct figure_sheet *sheet, size_t lines)
{
    return GREATER(sheet->wire.n_line_figures, sheet->wire.subjects.len / MEAN_SUBJECT_BYTES) + lines <
           sheet->capacity;
}

WireFigures *figure_sheet_finish(struct figure_sheet *sheet, int64_t since_ns)
{
    append(sheet, &sheet->box, figure_sheet_ms(since_ns), "");
    return &sheet->wire;
}
