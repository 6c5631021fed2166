/* `query fleet --by KEY`: the load under each value of a label, from the batches that had that value. */
#include <stdlib.h>

#include "collector/base/json_fields.h"
#include "collector/base/timestamp.h"
#include "collector/query/profile_reader.h"

#define OPEN_RANGE_WINDOW_NS (3600 * NS_PER_S)

struct group {
    int64_t end_ns;
    uint32_t devices;
    uint32_t last_device; /* its number plus 1 */
};

struct grouping {
    const struct roster *roster;
    struct dictionary groups; /* by value */
    uint32_t *of_spells;      /* for each of the roster's: its group plus 1, until it has been read */
};

static uint32_t *group_of(const struct grouping *grouping, const struct spell *spell)
{
    return &grouping->of_spells[spell - BUFFER_ITEMS(&grouping->roster->spells, struct spell)];
}

static void add_spell(struct grouping *grouping, const struct run *run, const struct spell *spell,
                      const char *key)
{
    json_t *description = json_loads(spell->description, 0, NULL);
    const char *value = json_string_value(description_label(description, key));
    if (value) {
        uint32_t number = dictionary_add_text(&grouping->groups, value);
        struct group *group = dictionary_value(&grouping->groups, number);
        *group_of(grouping, spell) = number + 1;
        group->devices += group->last_device != run->device_number + 1;
        group->last_device = run->device_number + 1;
        if (!spell->time_uncertain)
            group->end_ns =
                GREATER(group->end_ns, LESSER(spell->extent.end_ns, grouping->roster->selection.to_ns));
    }
    json_decref(description);
}

/* Makes it a run of one group alone, with that for its device. False once it has none left. */
static bool narrow(const struct grouping *grouping, struct run *run, struct spell *spells, int64_t window_ns)
{
    uint32_t chosen = 0;
    for (size_t i = 0; i < run->spell_count; i++) {
        uint32_t *group = group_of(grouping, &run->spells[i]);
        chosen = chosen ? chosen : *group;
        spells[i] = run->spells[i];
        spells[i].has_labels = chosen && *group == chosen;
        *group = spells[i].has_labels ? 0 : *group;
    }
    if (!chosen)
        return false;
    run->spells = spells;
    run->device_number = chosen - 1;
    run->from_ns =
        ((const struct group *)dictionary_value(&grouping->groups, chosen - 1))->end_ns - window_ns;
    return true;
}

static int by_group(const void *left, const void *right)
{
    return ORDER(((const struct run *)left)->device_number, ((const struct run *)right)->device_number);
}

/* A scan has each run once, so one whose label has changed takes a pass for each value. */
static void read_loads(struct query *query, const struct grouping *grouping, struct series *loads)
{
    const struct roster *roster = query->roster;
    struct roster pass = *roster;
    struct query part = *query;
    struct spell *spells = must_allocate(BUFFER_COUNT(&roster->spells, struct spell), sizeof(*spells));
    int64_t window_ns = query_load_window_ns(roster);
    if (roster->selection.from_ns <= 0)
        window_ns = LESSER(window_ns, OPEN_RANGE_WINDOW_NS);
    pass.runs = must_allocate(roster->run_count, sizeof(*pass.runs));
    part.roster = &pass;
    do {
        pass.run_count = 0;
        for (const struct run *run = roster->runs; run < roster->runs + roster->run_count; run++) {
            pass.runs[pass.run_count] = *run;
            pass.run_count +=
                narrow(grouping, &pass.runs[pass.run_count],
                       spells + (run->spells - BUFFER_ITEMS(&roster->spells, struct spell)), window_ns);
        }
        qsort(pass.runs, pass.run_count, sizeof(*pass.runs), by_group);
        if (pass.run_count)
            query_read_loads(&part, loads, 0);
    } while (pass.run_count);
    free(pass.runs);
    free(spells);
}

static int by_value(const void *left, const void *right, void *groups)
{
    return strverscmp(dictionary_key(groups, *(const uint32_t *)left),
                      dictionary_key(groups, *(const uint32_t *)right));
}

void query_fleet_by_label(struct query *query)
{
    static const struct column columns[] = {
        {"VALUE", "value"}, {"DEVICES", "devices"}, {"LOAD", "load"},           {"UNIT", "unit"},
        {"EVENT", "event"}, {"OVER", "device_ns"},  {"LAST SEEN", "last_seen"}, {0},
    };
    const struct roster *roster = query->roster;
    const struct request *request = query->request;
    struct grouping grouping = {roster,
                                {.value_size = sizeof(struct group)},
                                must_allocate(BUFFER_COUNT(&roster->spells, struct spell), sizeof(uint32_t))};
    for (const struct run *run = roster->runs; run < roster->runs + roster->run_count; run++)
        for (size_t i = 0; i < run->spell_count; i++)
            if (spell_is_selected(&run->spells[i]))
                add_spell(&grouping, run, &run->spells[i], request->by);
    struct series series = {.by_device = true};
    read_loads(query, &grouping, &series);

    uint32_t count = dictionary_count(&grouping.groups);
    struct main_event *loads = series_main_events(&series, count, request->event);
    uint32_t *order = dictionary_sorted(&grouping.groups, by_value, &grouping.groups);
    json_t *rows = json_array();
    for (uint32_t i = 0; i < count; i++) {
        const struct group *group = dictionary_value(&grouping.groups, order[i]);
        json_t *row = json_pack("{ss ss sI ss*}", "key", request->by, "value",
                                (const char *)dictionary_key(&grouping.groups, order[i]), "devices",
                                (json_int_t)group->devices, "last_seen",
                                group->end_ns ? timestamp_format(group->end_ns).text : NULL);
        if (row && loads[order[i]].name)
            json_object_update_new(row, query_load_fields(loads[order[i]]));
        json_array_append_new(rows, row);
    }
    if (request_sorts_by(request, "load"))
        rows_rank(rows, 0, "load");
    query_write_ranked(query, rows, columns, "No box has a label with that key; `query labels` lists them.");
    free(order);
    free(loads);
    series_free(&series);
    free(grouping.of_spells);
    dictionary_free(&grouping.groups);
}
