#include "collector/model/ledger.h"

/* What a run has sealed of a class is counted in both. */
enum measure {
    BY_BATCHES,
    BY_ITEMS,
    MEASURES,
};

/* Those after the first `from`, up to the first `to`. */
struct share {
    int64_t from;
    int64_t to;
};

static const struct segment *segments_of(const struct ledger *ledger, enum batch_class class)
{
    return BUFFER_ITEMS(&ledger->segments[class], struct segment);
}

static size_t count_of(const struct ledger *ledger, enum batch_class class)
{
    return BUFFER_COUNT(&ledger->segments[class], struct segment);
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < BATCH_CLASSES; i++)
        buffer_free(&ledger->segments[i]);
    for (size_t i = 0; i < FLOWS; i++)
        dictionary_free(&ledger->known_drops[i].counts);
    totals_free(&ledger->totals);
    *ledger = (struct ledger){0};
}

/* Holes of the other classes count by the measurements about them, so their own long reach is left out. */
struct extent ledger_extent(const struct ledger *ledger)
{
    struct extent extent = {0};
    struct extent other_holes = {0};
    for (enum batch_class class = 0; class < BATCH_CLASSES; class ++)
        for (size_t i = 0; i < count_of(ledger, class); i++) {
            const struct segment *segment = &segments_of(ledger, class)[i];
            bool is_other_hole = class != BATCH_MEASUREMENTS && segment->state == SEGMENT_MISSING;
            if (segment->selected)
                extent_add(is_other_hole ? &other_holes : &extent, segment->extent);
        }
    return extent.is_set ? extent : other_holes;
}

bool ledger_has_other_holes(const struct ledger *ledger)
{
    for (enum batch_class class = BATCH_EVENTS; class < BATCH_CLASSES; class ++)
        for (size_t i = 0; i < count_of(ledger, class); i++)
            if (segments_of(ledger, class)[i].state == SEGMENT_MISSING)
                return true;
    return false;
}

static bool follows_hole(const struct segment *segments, size_t i)
{
    return i > 0 && segments[i - 1].state == SEGMENT_MISSING;
}

/* Whether what the totals gained up to a segment's end is selected. What they gained over a hole and the
 * batch after it cannot be told apart, and counts in the hole. */
static bool gain_is_selected(const struct segment *segments, size_t i)
{
    if (!follows_hole(segments, i))
        return segments[i].selected;
    return segments[i - 1].selected || (segments[i].selected && segments[i].first < segments[i].last);
}

static bool gain_matters(const struct segment *segments, size_t i, bool other_holes)
{
    return gain_is_selected(segments, i) || (other_holes && segments[i].state == SEGMENT_EXPIRED);
}

/* The last totals have the reasons for what is missing, and tell how far measurements vouch for the rest. */
bool ledger_needs_totals(const struct ledger *ledger, size_t segment, bool other_holes)
{
    const struct segment *segments = segments_of(ledger, BATCH_MEASUREMENTS);
    size_t count = count_of(ledger, BATCH_MEASUREMENTS);
    if (segments[segment].state == SEGMENT_MISSING)
        return false;
    if (segment + 1 == count)
        return true;
    size_t next = segment + 1 + (segments[segment + 1].state == SEGMENT_MISSING);
    return segments[segment].selected || gain_matters(segments, segment, other_holes) ||
           gain_matters(segments, next, other_holes);
}

static struct share share_of(const struct segment *segment, enum measure measure)
{
    if (measure == BY_BATCHES)
        return (struct share){segment->first, segment->last + 1};
    return (struct share){segment->items_total - segment->items, segment->items_total};
}

/* The first segment that ends past that many. */
static size_t segment_after(const struct ledger *ledger, enum batch_class class, enum measure measure,
                            int64_t count)
{
    size_t low = 0;
    for (size_t high = count_of(ledger, class); low < high;) {
        size_t middle = (low + high) / 2;
        if (share_of(&segments_of(ledger, class)[middle], measure).to > count)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Of a share that selected measurements vouch for, all that is not stored is missing, past the last stored
 * batch too. Of any other, only the holes that are selected by themselves are. */
static int64_t missing_within(const struct ledger *ledger, enum batch_class class, enum measure measure,
                              struct share share, bool is_vouched)
{
    const struct segment *segments = segments_of(ledger, class);
    size_t count = count_of(ledger, class);
    int64_t missing = 0;
    for (size_t i = segment_after(ledger, class, measure, share.from); i < count; i++) {
        struct share own = share_of(&segments[i], measure);
        if (own.from >= share.to)
            break;
        int64_t both = LESSER(own.to, share.to) - GREATER(own.from, share.from);
        if (segments[i].state == SEGMENT_MISSING && (is_vouched || segments[i].selected))
            missing = capped_sum(missing, GREATER(both, 0));
    }
    int64_t stored_to = count ? share_of(&segments[count - 1], measure).to : 0;
    int64_t tail = share.to - GREATER(stored_to, share.from);
    return is_vouched ? capped_sum(missing, GREATER(tail, 0)) : missing;
}

/* A batch is dropped after it is sealed, so the totals before it cannot yet have its reason. */
static void note_missing(struct ledger *ledger, enum batch_class class, int64_t items)
{
    if (items && !ledger->missing[class])
        reasons_add_growth(&ledger->known_drops[class], &ledger->totals.sealed_drops[class],
                           &(struct reasons){0}, INT64_MAX);
    ledger->missing[class] = capped_sum(ledger->missing[class], items);
}

/* From the ledger's totals up to these, or with NULL without end. */
static void enter_other_holes(struct ledger *ledger, const struct totals *now, bool is_vouched,
                              struct health *sum)
{
    const struct totals *before = &ledger->totals;
    for (enum batch_class class = BATCH_EVENTS; class < BATCH_CLASSES; class ++) {
        struct share batches = {before->batches_sealed[class], now ? now->batches_sealed[class] : INT64_MAX};
        sum->batches_missing =
            capped_sum(sum->batches_missing, missing_within(ledger, class, BY_BATCHES, batches, is_vouched));
    }
    struct share events = {before->sealed[BATCH_EVENTS], now ? now->sealed[BATCH_EVENTS] : INT64_MAX};
    note_missing(ledger, BATCH_EVENTS, missing_within(ledger, BATCH_EVENTS, BY_ITEMS, events, is_vouched));
}

static void enter_gain(const struct totals *before, const struct totals *now, struct health *sum)
{
    for (size_t i = 0; i < FLOWS; i++) {
        struct flow *flow = &sum->flows[i];
        int64_t dropped =
            reasons_add_growth(&flow->why, &now->unsealed_drops[i], &before->unsealed_drops[i], INT64_MAX);
        flow->dropped = capped_sum(flow->dropped, dropped);
        reasons_add_growth(&flow->earlier, &now->earlier_drops[i], &before->earlier_drops[i], INT64_MAX);
    }
    reasons_add_growth(&sum->stacks_truncated, &now->stacks_truncated, &before->stacks_truncated, INT64_MAX);
    for (size_t i = 0; i < TALLIES; i++)
        sum->tallies[i] = capped_sum(sum->tallies[i], GREATER(now->tallies[i] - before->tallies[i], 0));
    sum->gauges.measures_cpu |= now->gauges.measures_cpu;
}

/* Stores count the samples of all streams together, so each one's are told from the totals. What follows a
 * hole is one batch or roll-up, which says how many it holds itself. `before` is NULL if there is no gain to
 * tell. */
static void enter_streams(const struct segment *segments, size_t i, const struct totals *before,
                          const struct totals *now, struct health *sum)
{
    static const struct stream_totals none;
    bool after_hole = follows_hole(segments, i);
    bool has_gain = before && gain_is_selected(segments, i);
    for (uint32_t number = 0; number < dictionary_count(&now->streams) && (has_gain || segments[i].selected);
         number++) {
        const char *event = dictionary_key(&now->streams, number);
        const struct stream_totals *stream = dictionary_value(&now->streams, number);
        const struct stream_totals *earlier =
            before ? dictionary_find(&before->streams, event, strlen(event) + 1) : NULL;
        struct stream_flow *flow = health_stream(sum, event);
        int64_t gained = GREATER(stream->sealed - (earlier ? earlier : &none)->sealed, stream->here);
        flow->is_main |= !number;
        if (segments[i].selected)
            flow->stored = capped_sum(flow->stored, after_hole || !before ? stream->here : gained);
        if (!has_gain)
            continue;
        int64_t missing = after_hole && segments[i - 1].selected ? gained - stream->here : 0;
        int64_t lost =
            reasons_add_growth(&flow->why, &stream->drops, &(earlier ? earlier : &none)->drops, INT64_MAX);
        reasons_add(&flow->why, "batch_missing", missing);
        flow->dropped = capped_sum(capped_sum(flow->dropped, missing), lost);
    }
}

void ledger_enter(struct ledger *ledger, size_t segment, struct totals totals, struct health *sum)
{
    const struct segment *segments = segments_of(ledger, BATCH_MEASUREMENTS);
    bool after_hole = follows_hole(segments, segment);
    /* The totals before may be those of a mark that has lost them, and there is then no gain to tell. */
    bool has_gain = ledger->previous == segment - after_hole && (ledger->previous || !segments[0].first);
    if (after_hole && segments[segment - 1].selected)
        note_missing(ledger, BATCH_MEASUREMENTS, segments[segment - 1].items);
    if (has_gain && segments[segment].state == SEGMENT_EXPIRED) {
        enter_other_holes(ledger, &totals, false, sum);
    } else if (has_gain && gain_is_selected(segments, segment)) {
        enter_gain(&ledger->totals, &totals, sum);
        enter_other_holes(ledger, &totals, true, sum);
    }
    enter_streams(segments, segment, has_gain ? &ledger->totals : NULL, &totals, sum);
    if (segments[segment].selected)
        gauges_add(&sum->gauges, &totals.gauges);
    totals_free(&ledger->totals);
    ledger->totals = totals;
    ledger->previous = segment + 1;
}

static void enter_segment(const struct segment *segment, enum batch_class class, struct health *sum)
{
    int64_t batches = segment->last - segment->first + 1;
    if (segment->state == SEGMENT_MISSING && class == BATCH_MEASUREMENTS)
        sum->batches_missing = capped_sum(sum->batches_missing, batches);
    if (segment->state != SEGMENT_STORED)
        return;
    sum->batches = capped_sum(sum->batches, batches);
    sum->bytes += segment->bytes;
    if ((size_t) class < FLOWS)
        sum->flows[class].stored = capped_sum(sum->flows[class].stored, segment->items);
    else
        sum->symbol_bytes += segment->bytes;
}

/* The box's own reasons explain as much as is missing, and no more: a batch that it gave up on may have
 * arrived after all. */
void ledger_close(struct ledger *ledger, struct health *sum)
{
    for (enum batch_class class = 0; class < BATCH_CLASSES; class ++)
        for (size_t i = 0; i < count_of(ledger, class); i++)
            if (segments_of(ledger, class)[i].selected)
                enter_segment(&segments_of(ledger, class)[i], class, sum);
    enter_other_holes(ledger, NULL, false, sum);
    for (size_t i = 0; i < FLOWS; i++) {
        struct flow *flow = &sum->flows[i];
        int64_t missing = ledger->missing[i];
        int64_t explained =
            reasons_add_growth(&flow->why, &ledger->totals.sealed_drops[i], &ledger->known_drops[i], missing);
        flow->dropped = capped_sum(flow->dropped, missing);
        flow->unexplained = capped_sum(flow->unexplained, missing - explained);
    }
}
