#include "collector/store/scan.h"

#include <stdlib.h>

#include "collector/store/backend.h"

#define DATING_ERROR_NS (400 * NS_PER_MS)
#define PICKED_BYTES_MAX (16 * MIB)

enum {
    PICKS_MAX = 2000
};

struct scanner {
    const struct roster *roster;
    const struct scan *scan;
    struct scanned result;
    struct extent uncertain;

    /* Of the run and the step in hand. */
    const struct run *run;
    struct span step;
    struct coverage coverage;
    struct buffer common_spans; /* of STREAM_EVERY, which wait until all the run's streams are known */

    struct buffer picks; /* rows whose bodies are yet to be read */
    int64_t picked_bytes;
    struct buffer ranges;
    bool is_in_range; /* the last row has gone into the last of them */

    struct buffer gauges; /* for each device and step, the last row that has one */

    struct profile_merge merge;
    uint32_t merged_device;
};

static void end_step(struct scanner *scanner)
{
    for (uint32_t i = 0; i < coverage_count(&scanner->coverage); i++) {
        struct span span = scanner->step;
        span.stream = coverage_stream(&scanner->coverage, i);
        span.covered = coverage_time(&scanner->coverage, i);
        if (span.covered.ns && span.stream.kind == STREAM_EVERY)
            *BUFFER_PUSH(&scanner->common_spans, struct span) = span;
        else if (span.covered.ns && !event_is_gauge(span.stream.name))
            scanner->scan->span(scanner->scan->context, &span);
    }
    coverage_forget_time(&scanner->coverage);
    scanner->step = (struct span){0};
}

static void end_run(struct scanner *scanner)
{
    end_step(scanner);
    for (size_t i = 0; i < BUFFER_COUNT(&scanner->common_spans, struct span); i++) {
        struct span span = BUFFER_ITEMS(&scanner->common_spans, struct span)[i];
        for (uint32_t stream = 0; stream < coverage_count(&scanner->coverage); stream++) {
            span.stream = coverage_stream(&scanner->coverage, stream);
            if (span.stream.kind != STREAM_EVERY)
                scanner->scan->span(scanner->scan->context, &span);
        }
    }
    buffer_free(&scanner->common_spans);
    coverage_free(&scanner->coverage);
}

static void add_time(struct scanner *scanner, const struct row *row, WireBytes coverage)
{
    struct span *step = &scanner->step;
    struct extent extent = extent_between(row->stretch.start_ns, row->stretch.end_ns);
    int64_t step_ns = time_floor(extent.end_ns, scanner->scan->step_ns);
    if (row->run != scanner->run)
        end_run(scanner);
    else if (step_ns != step->step_ns)
        end_step(scanner);
    scanner->run = row->run;
    step->run = (uint32_t)(row->run - scanner->roster->runs);
    step->device = row->run->device_number;
    step->step_ns = step_ns;
    step->time_uncertain |= row->stretch.time_uncertain;
    extent_add(&step->extent, extent);
    if (!coverage_add_encoded(&scanner->coverage, coverage))
        store_fail_damaged(scanner->roster->store, row->run->device, extent,
                           "the time that it covers cannot be read");
}

struct relay {
    const struct scan *scan;
    uint32_t device;
};

static bool relay_part(void *context, const WireProfile *part, int64_t time_ns)
{
    const struct relay *relay = context;
    if (!wire_equals(part->event, WIRE_RETAINED))
        relay->scan->profile(relay->scan->context, &(struct scanned_profile){part, relay->device, time_ns});
    return true;
}

void scan_give_sum(const struct scan *scan, struct profile_merge *merge, uint32_t device)
{
    profile_merge_parts(merge, relay_part, &(struct relay){scan, device});
    profile_merge_free(merge);
}

static void merge_profile(struct scanner *scanner, const struct row *row, const WireProfile *profile)
{
    const struct scan *scan = scanner->scan;
    uint32_t device = scan->by_device ? row->run->device_number : 0;
    if (device != scanner->merged_device || profile_merge_bytes(&scanner->merge) > STORE_MERGE_BYTES_MAX)
        scan_give_sum(scan, &scanner->merge, scanner->merged_device);
    scanner->merged_device = device;
    profile_merge_add(&scanner->merge, profile, scan->no_user_stacks ? MERGE_KERNEL_STACKS : MERGE_SAMPLES,
                      time_floor(row->stretch.end_ns, scan->step_ns));
}

static void open_body(void *context, const struct row *row, WireBytes body)
{
    struct scanner *scanner = context;
    const struct scan *scan = scanner->scan;
    do {
        const WireBatch *batch = store_unpack(scanner->roster->store, row->run->device, &row->stretch, &body,
                                              scan->no_profiles ? unpack_without_profile : unpack);
        if (!batch)
            return;
        if (scan->batch)
            scan->batch(scan->context, &(struct scanned_batch){row->run, batch, row->stretch.end_ns,
                                                               row->stretch.time_uncertain});
        else if (batch->profile)
            merge_profile(scanner, row, batch->profile);
    } while (body.len);
}

static void read_picks(struct scanner *scanner)
{
    struct store *store = scanner->roster->store;
    if (scanner->picks.size)
        store->backend->bodies(store, scanner->scan->class, BUFFER_ITEMS(&scanner->picks, struct row),
                               BUFFER_COUNT(&scanner->picks, struct row), open_body, scanner);
    scanner->picks.size = 0;
    scanner->picked_bytes = 0;
}

static void pick(struct scanner *scanner, const struct row *row)
{
    *BUFFER_PUSH(&scanner->picks, struct row) = *row;
    scanner->picked_bytes += row->stretch.bytes;
    if (BUFFER_COUNT(&scanner->picks, struct row) == PICKS_MAX ||
        scanner->picked_bytes > (int64_t)PICKED_BYTES_MAX)
        read_picks(scanner);
}

static void add_to_ranges(struct scanner *scanner, const struct row *row)
{
    size_t count = BUFFER_COUNT(&scanner->ranges, struct row_range);
    struct row_range *range =
        scanner->is_in_range ? &BUFFER_ITEMS(&scanner->ranges, struct row_range)[count - 1] : NULL;
    if (!range || range->run != row->run) {
        range = BUFFER_PUSH(&scanner->ranges, struct row_range);
        *range =
            (struct row_range){.run = row->run, .first = row->stretch.sequence, .least_place = row->place};
    }
    range->last = row->stretch.sequence;
    range->least_place = LESSER(range->least_place, row->place);
    scanner->is_in_range = true;
}

static void note_gauge(struct scanner *scanner, const struct row *row)
{
    size_t count = BUFFER_COUNT(&scanner->gauges, struct row);
    struct row *last = count ? &BUFFER_ITEMS(&scanner->gauges, struct row)[count - 1] : NULL;
    int64_t step_ns = scanner->scan->step_ns;
    if (!last || last->run->device_number != row->run->device_number ||
        time_floor(last->stretch.end_ns, step_ns) != time_floor(row->stretch.end_ns, step_ns))
        last = BUFFER_PUSH(&scanner->gauges, struct row);
    *last = *row;
}

static void open_gauge(void *context, const struct row *row, WireBytes body)
{
    const struct scanner *scanner = context;
    const struct scan *scan = scanner->scan;
    for (const WireBatch *batch; body.len && (batch = store_unpack(scanner->roster->store, row->run->device,
                                                                   &row->stretch, &body, unpack));)
        if (batch->profile && wire_equals(batch->profile->event, WIRE_RETAINED))
            scan->profile(scan->context, &(struct scanned_profile){
                                             batch->profile, scan->by_device ? row->run->device_number : 0,
                                             time_floor(row->stretch.end_ns, scan->step_ns)});
}

static void give_gauges(struct scanner *scanner)
{
    const struct scan *scan = scanner->scan;
    struct store *store = scanner->roster->store;
    const struct row *rows = BUFFER_ITEMS(&scanner->gauges, struct row);
    size_t count = BUFFER_COUNT(&scanner->gauges, struct row);
    for (const struct row *row = rows; scan->span && count && row < rows + count; row++)
        scan->span(scan->context, &(struct span){{STREAM_EXTRA_SAMPLES, WIRE_RETAINED},
                                                 (uint32_t)(row->run - scanner->roster->runs),
                                                 row->run->device_number,
                                                 time_floor(row->stretch.end_ns, scan->step_ns),
                                                 extent_between(row->stretch.start_ns, row->stretch.end_ns),
                                                 row->stretch.time_uncertain,
                                                 {NS_PER_S, 0}});
    for (size_t first = 0; scan->profile && first < count; first += PICKS_MAX)
        store->backend->bodies(store, scan->class, rows + first, LESSER(count - first, PICKS_MAX), open_gauge,
                               scanner);
    buffer_free(&scanner->gauges);
}

static void take_row(void *context, const struct row *row, WireBytes coverage)
{
    struct scanner *scanner = context;
    const struct scan *scan = scanner->scan;
    if (!roster_selects(scanner->roster, row)) {
        scanner->is_in_range = false;
        return;
    }
    extent_add(row->stretch.time_uncertain ? &scanner->uncertain : &scanner->result.extent,
               extent_between(row->stretch.start_ns, row->stretch.end_ns));
    if (!row->stretch.time_uncertain)
        scanner->result.until_ns =
            GREATER(scanner->result.until_ns,
                    GREATER(row->stretch.opens_ns + NS_PER_MS, row->stretch.end_ns - DATING_ERROR_NS));
    scanner->result.grain_ns = GREATER(scanner->result.grain_ns, row->grain_ns);
    if (coverage_has_gauge(coverage))
        note_gauge(scanner, row);
    if (scan->span)
        add_time(scanner, row, coverage);
    scanner->is_in_range &= row->is_summable;
    if (scan->profile && row->is_summable)
        add_to_ranges(scanner, row);
    else if (scan->profile || scan->batch)
        pick(scanner, row);
}

static void read_rows(struct scanner *scanner)
{
    const struct roster *roster = scanner->roster;
    const struct scan *scan = scanner->scan;
    const struct reach reach = roster_reach(roster, scan->class,
                                            scan->finest    ? 0
                                            : scan->step_ns ? scan->step_ns
                                                            : STORE_DAY_NS);
    struct window *windows = must_allocate(roster->run_count, sizeof(*windows));
    for (size_t i = 0; i < roster->run_count; i++)
        windows[i] =
            (struct window){&roster->runs[i], GREATER(reach.from_ns, roster->runs[i].from_ns), reach.to_ns};
    roster->store->backend->rows(roster->store, windows, roster->run_count, &reach, take_row, scanner);
    free(windows);
}

struct scanned scan_roster(const struct roster *roster, const struct scan *scan)
{
    struct store *store = roster->store;
    struct scanner scanner = {.roster = roster, .scan = scan};
    profile_merge_init(&scanner.merge);
    scanner.merge.drops_pids = scan->no_pids;
    read_rows(&scanner);
    end_run(&scanner);
    read_picks(&scanner);
    if (scanner.ranges.size)
        store->backend->sums(store, BUFFER_ITEMS(&scanner.ranges, struct row_range),
                             BUFFER_COUNT(&scanner.ranges, struct row_range), &roster->selection, scan);
    if (scan->profile)
        scan_give_sum(scan, &scanner.merge, scanner.merged_device);
    give_gauges(&scanner);
    profile_merge_free(&scanner.merge);
    buffer_free(&scanner.picks);
    buffer_free(&scanner.ranges);
    if (!scanner.result.extent.is_set)
        scanner.result.extent = scanner.uncertain;
    return scanner.result;
}
