#include "collector/clickhouse/row.h"

/* Format 1 kept no coverage, but the events that a batch sampled. A capture's batch names only those that it
 * has samples of. */
static void cover_as_format_1(const struct stretch *stretch, bool is_live, struct cursor *rows,
                              struct buffer *out)
{
    const struct interval interval = {stretch->end_ns - stretch->start_ns, stretch->end_ns, stretch->end_ns};
    struct coverage coverage = {0};
    struct buffer event = {0};
    for (size_t count = row_length(rows); count; count--)
        coverage_add_interval(&coverage, (struct stream){STREAM_SAMPLES, row_text(rows, &event)},
                              is_live ? interval : (struct interval){0});
    coverage_add_interval(&coverage, (struct stream){STREAM_COUNTERS, ""},
                          is_live ? interval : (struct interval){0});
    if (!is_live)
        coverage_add_interval(&coverage, (struct stream){STREAM_EVERY, ""}, interval);
    out->size = 0;
    coverage_encode(&coverage, out);
    coverage_free(&coverage);
    buffer_free(&event);
}

/* A roll-up among the batches was copied in from a folder's store, without its detail. */
WireBytes clickhouse_read_row(struct clickhouse *store, struct cursor *rows, struct row *row,
                              struct buffer *scratch)
{
    struct stretch *stretch = &row->stretch;
    int64_t *const numbers[] = {
        &stretch->first,  &stretch->sequence, &stretch->checksum,    &stretch->start_ns, &stretch->opens_ns,
        &stretch->end_ns, &stretch->items,    &stretch->items_total, &stretch->bytes,    &row->place};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = row_number(rows);
    row->spell_key = cursor_u64(rows);
    stretch->time_uncertain = cursor_u8(rows);
    int64_t day = cursor_u16(rows);
    uint8_t odd = cursor_u8(rows);
    WireBytes coverage = row_bytes(rows);
    bool is_thinned = clickhouse_is_thinned(store, day);
    bool is_sum = stretch->first >= 0 && stretch->first < stretch->sequence;
    stretch->dated_ns = day == stretch->end_ns / STORE_DAY_NS ? stretch->end_ns : day * STORE_DAY_NS;
    row->grain_ns = is_sum && (odd != ODD_OF_HOURS || is_thinned) ? CLICKHOUSE_HOUR_NS : 0;
    row->is_summable = !odd && !is_thinned;
    if (odd == ODD_OF_HOURS) {
        row->place = PLACE_IN_HOURS;
        return coverage;
    }
    bool is_live = cursor_u8(rows);
    if (coverage.len) {
        row_length(rows); /* of an empty array */
        return coverage;
    }
    cover_as_format_1(stretch, is_live, rows, scratch);
    return wire_bytes(scratch->bytes, scratch->size);
}
