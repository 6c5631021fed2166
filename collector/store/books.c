/* Most runs have lost nothing near the range, and the rows near it show that. Only the others are read whole.
 */
#include "collector/store/books.h"

#include <stdlib.h>

#include "collector/model/ledger.h"
#include "collector/store/backend.h"
#include "common/clock.h"

/* A run that has been silent for this long, and three of its intervals, is taken to have ended. */
#define SILENCE_NS (60 * NS_PER_S)
/* With two intervals, it is how far from a range the batches next to it may be dated. */
#define MARGIN_NS (5 * NS_PER_S)

enum {
    RUNS_AT_ONCE = 500
};

struct sheet {
    const struct run *run;
    struct ledger ledger;
    struct buffer last_rows; /* of each segment of measurements */
    struct row previous;     /* of the class in hand; without a run before the first */
    bool is_unsettled;
    size_t next_segment; /* whose totals may be wanted */
    struct health health;
};

struct drawing {
    const struct roster *roster;
    bool is_whole;
    struct sheet *sheets[RUNS_AT_ONCE];
    size_t count;
    size_t current;
    enum batch_class class;
};

static void clear_sheet(struct sheet *sheet)
{
    ledger_free(&sheet->ledger);
    buffer_free(&sheet->last_rows);
    health_free(&sheet->health);
    *sheet = (struct sheet){.run = sheet->run};
}

static struct sheet *sheet_of(struct drawing *drawing, const struct run *run)
{
    while (drawing->sheets[drawing->current]->run != run)
        drawing->current++;
    return drawing->sheets[drawing->current];
}

static struct segment *last_segment(const struct sheet *sheet, enum batch_class class, size_t back)
{
    const struct buffer *segments = &sheet->ledger.segments[class];
    size_t count = BUFFER_COUNT(segments, struct segment);
    return count > back ? &BUFFER_ITEMS(segments, struct segment)[count - 1 - back] : NULL;
}

static void add_segment(struct sheet *sheet, enum batch_class class, struct segment next,
                        const struct row *row)
{
    struct segment *last = last_segment(sheet, class, 0);
    const struct segment *before = last_segment(sheet, class, 1);
    bool is_after_hole = class == BATCH_MEASUREMENTS && before && before->state == SEGMENT_MISSING;
    if (last && last->state == next.state && last->selected == next.selected && !is_after_hole) {
        next.first = last->first;
        next.items = capped_sum(next.items, last->items);
        next.bytes += last->bytes;
        extent_add(&next.extent, last->extent);
        *last = next;
        sheet->last_rows.size -= class == BATCH_MEASUREMENTS ? sizeof(*row) : 0;
    } else {
        *BUFFER_PUSH(&sheet->ledger.segments[class], struct segment) = next;
    }
    if (class == BATCH_MEASUREMENTS)
        *BUFFER_PUSH(&sheet->last_rows, struct row) = *row;
}

/* A hole lasts from the batch before it to the one after, and has the labels of the one before. At a run's
 * start it lasts an interval for each batch. Where the times do not tell, or leave it no room, it goes with
 * the batch after it. */
static struct row place_hole(const struct row *before, const struct row *after, enum batch_class class)
{
    struct row hole = *after;
    const struct run *run = after->run;
    int64_t end_ns = after->stretch.start_ns;
    int64_t lead_ns =
        (int64_t)LESSER((__int128)stretch_first(&after->stretch) * run->longest_span_ns, INT64_MAX);
    int64_t start_ns = before->run                   ? before->stretch.end_ns
                       : class == BATCH_MEASUREMENTS ? GREATER(time_before(end_ns, lead_ns), 0)
                                                     : run->extent.start_ns;
    int64_t jitter_ns = LESSER(run->longest_span_ns / 2, COVERAGE_JITTER_NS);
    if (after->stretch.time_uncertain || before->stretch.time_uncertain || end_ns - start_ns <= jitter_ns)
        return hole;
    hole.stretch.start_ns = hole.stretch.opens_ns = start_ns;
    hole.stretch.end_ns = end_ns - 1;
    hole.spell_key = before->spell_key ? before->spell_key : after->spell_key;
    return hole;
}

static struct extent extent_of(const struct row *row)
{
    return row->stretch.time_uncertain ? (struct extent){0}
                                       : extent_between(row->stretch.start_ns, row->stretch.end_ns);
}

/* What was missing before a mark has expired with it. */
static void add_hole(const struct drawing *drawing, struct sheet *sheet, const struct row *after)
{
    const struct row *before = &sheet->previous;
    const struct row hole = place_hole(before, after, drawing->class);
    int64_t items_total = after->stretch.items_total - after->stretch.items;
    add_segment(
        sheet, drawing->class,
        (struct segment){.state = SEGMENT_MISSING,
                         .selected = after->stretch.first >= 0 && roster_selects(drawing->roster, &hole),
                         .first = before->run ? before->stretch.sequence + 1 : 0,
                         .last = stretch_first(&after->stretch) - 1,
                         .items = GREATER(items_total - before->stretch.items_total, 0),
                         .items_total = items_total,
                         .extent = extent_of(&hole)},
        after);
}

static void take_row(void *context, const struct row *row, WireBytes coverage)
{
    (void)coverage;
    struct drawing *drawing = context;
    struct sheet *sheet = sheet_of(drawing, row->run);
    const struct stretch *stretch = &row->stretch;
    int64_t expected = sheet->previous.run ? sheet->previous.stretch.sequence + 1 : 0;
    bool starts_before_range = !drawing->is_whole && !sheet->previous.run &&
                               drawing->class == BATCH_MEASUREMENTS &&
                               stretch->end_ns < drawing->roster->selection.from_ns;
    if (stretch_first(stretch) > expected && !starts_before_range) {
        sheet->is_unsettled |= sheet->previous.run || drawing->class == BATCH_MEASUREMENTS;
        add_hole(drawing, sheet, row);
    }
    bool is_mark = stretch->first < 0;
    add_segment(sheet, drawing->class,
                (struct segment){.state = is_mark ? SEGMENT_EXPIRED : SEGMENT_STORED,
                                 .selected = !is_mark && roster_selects(drawing->roster, row),
                                 .first = GREATER(stretch_first(stretch), expected),
                                 .last = stretch->sequence,
                                 .items = stretch->items,
                                 .items_total = stretch->items_total,
                                 .bytes = stretch->bytes,
                                 .extent = extent_of(row)},
                row);
    sheet->previous = *row;
}

/* The other classes are needed for all the time that the selected measurements count them in. */
static struct window window_for(const struct drawing *drawing, const struct sheet *sheet)
{
    const struct store_selection *selection = &drawing->roster->selection;
    if (drawing->is_whole)
        return (struct window){sheet->run, INT64_MIN, INT64_MAX};
    struct extent extent = extent_between(selection->from_ns, selection->to_ns);
    extent_add(&extent, ledger_extent(&sheet->ledger));
    int64_t margin_ns = MARGIN_NS + 2 * sheet->run->longest_span_ns;
    return (struct window){sheet->run, time_before(extent.start_ns, margin_ns),
                           time_after(extent.end_ns, margin_ns)};
}

static bool may_end_in_hole(const struct sheet *sheet, const struct store_selection *selection)
{
    const struct row *last = &sheet->previous;
    return !last->run ||
           (last->stretch.sequence < sheet->run->last_sequence && last->stretch.start_ns < selection->to_ns);
}

static void draw_class(struct drawing *drawing, enum batch_class class)
{
    struct store *store = drawing->roster->store;
    struct window windows[RUNS_AT_ONCE];
    struct reach reach = roster_reach(drawing->roster, class, STORE_DAY_NS);
    reach.with_marks = true;
    drawing->class = class;
    drawing->current = 0;
    for (size_t i = 0; i < drawing->count; i++) {
        drawing->sheets[i]->previous = (struct row){0};
        windows[i] = window_for(drawing, drawing->sheets[i]);
    }
    store->backend->rows(store, windows, drawing->count, &reach, take_row, drawing);
    for (size_t i = 0; class == BATCH_MEASUREMENTS && i < drawing->count; i++)
        drawing->sheets[i]->is_unsettled |= may_end_in_hole(drawing->sheets[i], &drawing->roster->selection);
}

/* A mark has no totals if its last batch was damaged. */
static void enter_totals(void *context, const struct row *row, WireBytes body)
{
    struct drawing *drawing = context;
    struct sheet *sheet = sheet_of(drawing, row->run);
    const struct segment *segments =
        BUFFER_ITEMS(&sheet->ledger.segments[BATCH_MEASUREMENTS], struct segment);
    while (segments[sheet->next_segment].last != row->stretch.sequence)
        sheet->next_segment++;
    if (row->stretch.first < 0 && !body.len)
        return;
    const WireBatch *batch =
        store_unpack(drawing->roster->store, row->run->device, &row->stretch, &body, unpack_without_profile);
    if (batch)
        ledger_enter(&sheet->ledger, sheet->next_segment, totals_read(batch->health), &sheet->health);
}

static void pick_totals(const struct drawing *drawing, struct sheet *sheet, struct buffer *picks)
{
    const struct row *rows = BUFFER_ITEMS(&sheet->last_rows, struct row);
    size_t count = BUFFER_COUNT(&sheet->last_rows, struct row);
    bool other_holes = ledger_has_other_holes(&sheet->ledger);
    for (size_t i = 0; other_holes && i < count; i++)
        sheet->is_unsettled |= rows[i].stretch.first < 0;
    for (size_t i = 0; i < count && (drawing->is_whole || !sheet->is_unsettled); i++)
        if (ledger_needs_totals(&sheet->ledger, i, other_holes))
            *BUFFER_PUSH(picks, struct row) = rows[i];
}

static void reconcile(struct drawing *drawing)
{
    struct store *store = drawing->roster->store;
    struct buffer picks = {0};
    for (enum batch_class class = 0; class < BATCH_CLASSES; class ++)
        draw_class(drawing, class);
    for (size_t i = 0; i < drawing->count; i++)
        pick_totals(drawing, drawing->sheets[i], &picks);
    drawing->current = 0;
    for (size_t at = 0, count = BUFFER_COUNT(&picks, struct row); at < count; at += RUNS_AT_ONCE)
        store->backend->totals(store, BATCH_MEASUREMENTS, BUFFER_ITEMS(&picks, struct row) + at,
                               LESSER(count - at, RUNS_AT_ONCE), enter_totals, drawing);
    for (size_t i = 0; i < drawing->count; i++)
        ledger_close(&drawing->sheets[i]->ledger, &drawing->sheets[i]->health);
    buffer_free(&picks);
}

static void enter_run(struct device_books *books, struct sheet *sheet)
{
    const struct run *run = sheet->run;
    struct health *health = &sheet->health;
    books->device = run->device;
    if (!run->latest && !health->batches && !health->batches_missing)
        return;
    bool is_heard = run->received_ns &&
                    clock_ns(CLOCK_REALTIME) - run->received_ns < SILENCE_NS + 3 * run->longest_span_ns;
    health->runs = 1;
    health->runs_live = !run->closed && is_heard && !run->superseded;
    health->runs_unclean = !run->closed && !health->runs_live;
    health->runs_silent = health->runs_unclean && !run->superseded;
    health_add(&books->health, health);
    extent_add(&books->extent, ledger_extent(&sheet->ledger));
}

static void enter_runs(const struct roster *roster, const struct run *runs, size_t count,
                       struct fleet_books *books)
{
    struct sheet *sheets = must_allocate(count, sizeof(*sheets));
    struct drawing near = {.roster = roster, .count = count};
    struct drawing whole = {.roster = roster, .is_whole = true};
    for (size_t i = 0; i < count; i++) {
        sheets[i].run = &runs[i];
        near.sheets[i] = &sheets[i];
    }
    reconcile(&near);
    for (size_t i = 0; i < count; i++) {
        if (!sheets[i].is_unsettled && !sheets[i].health.batches_missing)
            continue;
        clear_sheet(&sheets[i]);
        whole.sheets[whole.count++] = &sheets[i];
    }
    if (whole.count)
        reconcile(&whole);
    for (size_t i = 0; i < count; i++) {
        enter_run(&books->devices[runs[i].device_number], &sheets[i]);
        clear_sheet(&sheets[i]);
    }
    free(sheets);
}

struct fleet_books books_read(const struct roster *roster)
{
    struct fleet_books books = {must_allocate(roster->device_count, sizeof(*books.devices)),
                                roster->device_count};
    for (size_t at = 0; at < roster->run_count; at += RUNS_AT_ONCE)
        enter_runs(roster, roster->runs + at, LESSER(roster->run_count - at, RUNS_AT_ONCE), &books);
    for (uint32_t i = 0; i < books.count; i++)
        health_explain_gaps(&books.devices[i].health);
    return books;
}

void books_free(struct fleet_books *books)
{
    for (uint32_t i = 0; i < books->count; i++)
        health_free(&books->devices[i].health);
    free(books->devices);
}

struct device_books books_total(const struct fleet_books *books)
{
    struct device_books total = {0};
    for (uint32_t i = 0; i < books->count; i++) {
        health_add(&total.health, &books->devices[i].health);
        extent_add(&total.extent, books->devices[i].extent);
    }
    return total;
}

uint32_t books_count(const struct fleet_books *books, bool (*test)(const struct health *health))
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < books->count; i++)
        count += books->devices[i].health.runs && (!test || test(&books->devices[i].health));
    return count;
}
