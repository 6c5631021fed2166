/* Finds the fewest rows that hold the batches of some windows: roll-ups where they may stand in, and batches
 * for the rest. */
#include "collector/clickhouse/row.h"

enum {
    ROWS_AT_ONCE = 100000,
    RUNS_AT_ONCE = 1000,
};

struct cover {
    struct row row;
    const struct window *window;
    WireBytes coverage;
};

/* Sequence numbers that roll-ups hold, with no gap. */
struct covered_span {
    int64_t first;
    int64_t last;
};

struct finding {
    struct clickhouse *store;
    const struct reach *reach;
    row_visitor *visit;
    void *context;
    const struct window *windows;
    size_t count;
    struct covered_span longest[RUNS_AT_ONCE]; /* for each window; its batches are not fetched */
    struct buffer hours;                       /* as they were answered */
    struct buffer covers;
    size_t given; /* of those */
};

/* Where a page of batches starts. */
struct page {
    size_t window;
    int64_t sequence;
};

static int64_t rows_expected(const struct window *window, int64_t length_ns)
{
    const struct run *run = window->run;
    int64_t span_ns = LESSER(run->extent.end_ns, window->to_ns) -
                      GREATER(run->extent.start_ns, LESSER(window->from_ns, run->extent.end_ns));
    return LESSER(GREATER(span_ns, 0) / GREATER(length_ns, 1), run->last_sequence) + 1;
}

static void list_windows(const struct finding *finding, size_t first, size_t end, struct run_list *runs,
                         struct buffer *range)
{
    struct extent all = {0};
    for (const struct window *window = finding->windows + first; window < finding->windows + end; window++) {
        run_list_add(finding->store, runs, window->run);
        extent_add(&all,
                   (struct extent){.is_set = true, .start_ns = window->from_ns, .end_ns = window->to_ns});
    }
    clickhouse_print_range(finding->store, range, all.start_ns, all.end_ns);
}

static bool is_in_window(const struct row *row, const struct window *window)
{
    return row->stretch.end_ns >= window->from_ns && row->stretch.start_ns < window->to_ns;
}

/* Two roll-ups of a run are apart, or one holds the other and comes first. */
static void choose_covers(struct finding *finding, struct cursor rows)
{
    struct covered_span span = {0};
    for (const struct window *previous = NULL; clickhouse_more(finding->store, &rows);) {
        uint64_t position = cursor_u64(&rows) - 1;
        position = LESSER(position, finding->count - 1);
        struct cover cover = {.row.run = finding->windows[position].run,
                              .window = &finding->windows[position]};
        const struct stretch *stretch = &cover.row.stretch;
        cover.coverage = clickhouse_read_row(finding->store, &rows, &cover.row, NULL);
        bool stands_in = reach_admits(finding->reach, stretch, CLICKHOUSE_HOUR_NS) ||
                         clickhouse_is_thinned(finding->store, stretch->dated_ns / STORE_DAY_NS);
        if (rows.failed || !stands_in || (cover.window == previous && stretch->first <= span.last))
            continue;
        span.first =
            cover.window == previous && stretch->first == span.last + 1 ? span.first : stretch->first;
        span.last = stretch->sequence;
        struct covered_span *longest = &finding->longest[position];
        *longest = span.last - span.first > longest->last - longest->first ? span : *longest;
        previous = cover.window;
        *BUFFER_PUSH(&finding->covers, struct cover) = cover;
    }
}

static void find_covers(struct finding *finding)
{
    struct run_list runs = {0};
    struct buffer range = {0};
    list_windows(finding, 0, finding->count, &runs, &range);
    choose_covers(finding,
                  clickhouse_query(finding->store, &finding->hours,
                                   "SELECT ?s AS position, " HOUR_ROW_COLUMNS
                                   " FROM #.hours@ WHERE ?s AND ?s ORDER BY position, first, sequence DESC",
                                   run_list_position(&runs), run_list_condition(&runs), buffer_text(&range)));
    run_list_free(&runs);
    buffer_free(&range);
}

/* Gives those that start no later than a batch, and returns whether one holds it. */
static bool give_covers(struct finding *finding, const struct window *window, int64_t sequence)
{
    const struct cover *covers = BUFFER_ITEMS(&finding->covers, struct cover);
    for (; finding->given < BUFFER_COUNT(&finding->covers, struct cover); finding->given++) {
        const struct cover *next = &covers[finding->given];
        if (next->window > window || (next->window == window && next->row.stretch.first > sequence))
            break;
        if (is_in_window(&next->row, next->window))
            finding->visit(finding->context, &next->row, next->coverage);
    }
    return finding->given && covers[finding->given - 1].window == window &&
           covers[finding->given - 1].row.stretch.sequence >= sequence;
}

static size_t end_of_page(const struct finding *finding, struct page page)
{
    size_t end = page.window;
    for (int64_t expected = 0; end < finding->count; end++) {
        const struct window *window = &finding->windows[end];
        int64_t uncovered = rows_expected(window, window->run->longest_span_ns) -
                            (finding->longest[end].last - finding->longest[end].first + 1);
        expected += GREATER(uncovered, 1);
        if (end > page.window && (page.sequence || expected > ROWS_AT_ONCE))
            break;
    }
    return end;
}

static struct cursor query_page(const struct finding *finding, struct buffer *answer, struct page page,
                                size_t end)
{
    const struct reach *reach = finding->reach;
    struct run_list runs = {0};
    struct buffer range = {0};
    struct buffer firsts = {0};
    struct buffer lasts = {0};
    struct buffer uncovered = {0};
    list_windows(finding, page.window, end, &runs, &range);
    for (size_t i = page.window; i < end; i++) {
        clickhouse_print_item(&firsts, finding->longest[i].first);
        clickhouse_print_item(&lasts, finding->longest[i].last);
    }
    const char *position = run_list_position(&runs);
    if (finding->covers.size)
        buffer_print(&uncovered,
                     "PREWHERE sequence < arrayElement([%s], %s) OR sequence > arrayElement([%s], %s)",
                     buffer_text(&firsts), position, buffer_text(&lasts), position);
    struct cursor rows = clickhouse_query(
        finding->store, answer,
        "SELECT ?s AS position, " BATCH_ROW_COLUMNS " FROM #.batches@ FINAL ?s"
        " WHERE ?s AND audit = ?i AND class = ?i AND sequence >= ?i AND ?s ?s ORDER BY position, sequence "
        "LIMIT ?i",
        position, buffer_text(&uncovered), run_list_condition(&runs),
        (int64_t)(reach->class != BATCH_MEASUREMENTS), (int64_t)reach->class, page.sequence,
        buffer_text(&range), reach->with_marks ? "" : "AND first >= 0", (int64_t)ROWS_AT_ONCE);
    run_list_free(&runs);
    buffer_free(&range);
    buffer_free(&firsts);
    buffer_free(&lasts);
    buffer_free(&uncovered);
    return rows;
}

static void find_batches(struct finding *finding)
{
    struct clickhouse *store = finding->store;
    struct buffer answer = {0};
    struct buffer scratch = {0};
    for (struct page page = {0}; page.window < finding->count && !store->base.failed;) {
        size_t end = end_of_page(finding, page);
        size_t given = 0;
        struct page next = page;
        for (struct cursor rows = query_page(finding, &answer, page, end); clickhouse_more(store, &rows);
             given++) {
            uint64_t position = cursor_u64(&rows) - 1;
            next.window = page.window + LESSER(position, end - page.window - 1);
            const struct window *window = &finding->windows[next.window];
            struct row row = {.run = window->run};
            WireBytes coverage = clickhouse_read_row(store, &rows, &row, &scratch);
            next.sequence = row.stretch.sequence + 1;
            if (!rows.failed && !give_covers(finding, window, row.stretch.sequence) &&
                is_in_window(&row, window))
                finding->visit(finding->context, &row, coverage);
        }
        page = given == ROWS_AT_ONCE ? next : (struct page){end, 0};
    }
    buffer_free(&answer);
    buffer_free(&scratch);
}

void clickhouse_rows(struct store *base, const struct window *windows, size_t count,
                     const struct reach *reach, row_visitor *visit, void *context)
{
    for (size_t first = 0; first < count && !base->failed;) {
        struct finding finding = {clickhouse_of(base), reach, visit, context, windows + first, .count = 0};
        for (int64_t hours = 0; first < count && finding.count < RUNS_AT_ONCE && hours < ROWS_AT_ONCE;
             first++) {
            hours += rows_expected(&windows[first], CLICKHOUSE_HOUR_NS);
            finding.longest[finding.count++] = (struct covered_span){0, -1};
        }
        if (reach->class == BATCH_MEASUREMENTS)
            find_covers(&finding);
        find_batches(&finding);
        if (!base->failed)
            give_covers(&finding, windows + first, 0);
        buffer_free(&finding.hours);
        buffer_free(&finding.covers);
    }
}
