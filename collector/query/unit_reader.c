#include "collector/query/unit_reader.h"

#include <stdlib.h>
#include <strings.h>

#include "collector/query/profile_reader.h"

enum {
    GROUPS_MAX = 200
};

struct amount {
    double counted;
    struct point_sum series;
};

struct reader {
    struct units *units;
    const char *per;
    struct amount *amounts;
    struct buffer numbers; /* for each of the namer's functions, ours plus 1 */
    struct buffer places;  /* for each of ours, where it was last put */
    struct buffer key;
};

static uint32_t *slot(struct buffer *slots, uint32_t number)
{
    if (number >= BUFFER_COUNT(slots, uint32_t))
        buffer_extend(slots, (number + 1) * sizeof(uint32_t) - slots->size);
    return &BUFFER_ITEMS(slots, uint32_t)[number];
}

static uint32_t leaf_of(struct reader *reader, const struct visited_row *row)
{
    const struct named_profile *profile = row->profile;
    uint32_t stack = dictionary_key_size(&profile->stacks, row->key->kernel_stack) ? row->key->kernel_stack
                                                                                   : row->key->user_stack;
    size_t depth = dictionary_key_size(&profile->stacks, stack) / sizeof(uint32_t);
    uint32_t leaf = depth ? ((const uint32_t *)dictionary_key(&profile->stacks, stack))[depth - 1] : 0;
    uint32_t unkept = 0;
    uint32_t *number = depth ? slot(&reader->numbers, leaf) : &unkept;
    if (!*number) {
        struct function function =
            depth ? namer_describe(&profile->namer, leaf) : (struct function){.label = "[unknown]"};
        reader->key.size = 0;
        buffer_print(&reader->key, "%s%c%s%c", origin_names[function.origin], 0, function.label, 0);
        *number = dictionary_add(&reader->units->functions, reader->key.bytes, reader->key.size, NULL) + 1;
    }
    return *number - 1;
}

static void add_row(void *context, const struct visited_row *row)
{
    struct reader *reader = context;
    struct buffer *functions = &reader->units->at[row->scanned->device].functions;
    uint32_t function = leaf_of(reader, row);
    uint32_t *place = slot(&reader->places, function);
    if (*place >= BUFFER_COUNT(functions, struct unit_function) ||
        BUFFER_ITEMS(functions, struct unit_function)[*place].function != function) {
        *place = (uint32_t)BUFFER_COUNT(functions, struct unit_function);
        BUFFER_PUSH(functions, struct unit_function)->function = function;
    }
    BUFFER_ITEMS(functions, struct unit_function)[*place].samples += row->counts.samples;
    BUFFER_ITEMS(functions, struct unit_function)[*place].weight += row->counts.weight;
}

struct counting {
    const char *name;
    struct amount *amount;
};

static void add_point(void *context, const WireSeries *series, const WirePoint *point, enum figure figure)
{
    (void)figure;
    const struct counting *counting = context;
    if (series->rule == WIRE_RULE(ADD) && !point->subject.len && wire_equals(series->name, counting->name))
        point_sum_add(&counting->amount->series, series, point, 0);
}

static void add_amounts(void *context, const struct scanned_batch *batch)
{
    const struct reader *reader = context;
    struct counting counting = {strcasecmp(reader->per, "packet") == 0 ? "packets" : reader->per,
                                &reader->amounts[batch->run->device_number]};
    points_visit(batch->body, add_point, &counting);
    for (size_t i = 0; i < batch->body->n_readings; i++) {
        const WireReading *reading = batch->body->readings[i];
        const WireCounterGroup *group = batch->body->counter_groups[reading->group];
        for (size_t at = 0;
             reading->scope == WIRE_SCOPE(SYSTEM) && reading->running_ns && at < group->n_events; at++)
            if (!group->events[at]->repeated && wire_equals(group->events[at]->name, reader->per))
                counting.amount->counted +=
                    (double)reading->values[at] * (double)reading->enabled_ns / (double)reading->running_ns;
    }
}

static void find_exposures(struct reader *reader, const struct roster *roster, const struct series *times,
                           const char *event)
{
    struct units *units = reader->units;
    bool per_run = reader->per && strcasecmp(reader->per, "run") == 0;
    reader->amounts = must_allocate(units->count, sizeof(*reader->amounts));
    if (reader->per && !per_run)
        scan_roster(roster, &(struct scan){.no_profiles = true, .batch = add_amounts, .context = reader});
    for (uint32_t i = 0; i < units->count; i++) {
        const struct amount *amount = &reader->amounts[i];
        struct unit *unit = &units->at[i];
        unit->sampled_ns = series_find(times, i, event).covered.ns;
        double seconds = (double)unit->sampled_ns / NS_PER_S;
        unit->exposure = !unit->sampled_ns           ? 0
                         : !reader->per              ? seconds
                         : per_run                   ? 1
                         : amount->counted > 0       ? amount->counted
                         : amount->series.covered_ns ? point_sum_rate(&amount->series) * seconds
                                                     : 0;
    }
    free(reader->amounts);
}

/* A scan keeps devices apart, so each unit is given a device's number. */
void units_read(struct units *units, struct query *query, bool to_compare)
{
    const char *per = query->request->per;
    struct roster roster = *query->roster;
    bool per_run = per && strcasecmp(per, "run") == 0;
    *units = (struct units){.are_runs = to_compare && (per_run || roster.device_count == 1)};
    uint64_t count = units->are_runs ? roster.run_count : roster.device_count;
    units->count = roster.device_count =
        (uint32_t)(to_compare && !per_run ? LESSER(count, GROUPS_MAX) : count);
    units->at = must_allocate(units->count, sizeof(*units->at));
    roster.runs = must_allocate(roster.run_count, sizeof(*roster.runs));
    for (size_t i = 0; i < roster.run_count; i++) {
        struct run *run = &roster.runs[i];
        *run = query->roster->runs[i];
        run->device_number =
            (uint32_t)((units->are_runs ? i : run->device_number) * (uint64_t)units->count / count);
        units->at[run->device_number].run = &query->roster->runs[i];
    }
    struct query part = *query;
    struct reader reader = {.units = units, .per = per};
    struct series times = {.by_device = true};
    part.roster = &roster;
    query_visit_rows(&part, &times, (struct scan){.context = &reader}, add_row);
    find_exposures(&reader, &roster, &times, query->request->event);
    series_free(&times);
    buffer_free(&reader.numbers);
    buffer_free(&reader.places);
    buffer_free(&reader.key);
    free(roster.runs);
}

void units_free(struct units *units)
{
    for (uint32_t i = 0; i < units->count; i++)
        buffer_free(&units->at[i].functions);
    free(units->at);
    dictionary_free(&units->functions);
}
