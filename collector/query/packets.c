/* `query packets`: what each packet cost, stage by stage. */
#include <stdlib.h>

#include "collector/base/json_fields.h"
#include "collector/query/figure_reader.h"
#include "collector/query/profile_reader.h"
#include "collector/symbolise/stages.h"

enum {
    /* No CPU takes a packet through the kernel in less. It is judged only where samples would have been met.
     */
    PLAUSIBLE_NS = 20,
    JUDGED_PACKETS = 10000000,
    FEW_SAMPLES = 100,
    /* Packets elsewhere, for each of the box's own: past this the cost is theirs. */
    SWAMPED = 100,
};

struct cost {
    uint64_t weights[STAGES];
    uint64_t samples;
    uint64_t named; /* these two are samples in the kernel */
    uint64_t unnamed;
};

struct search {
    struct query *query;
    struct stager stager;
    struct series times;
    struct series all; /* the load without filters, where cycles have to be turned into time */
    struct main_event *events;
    struct dictionary costs; /* by a series_place */
    json_t *lines;
    bool lacks_names;
    bool has_few;
    bool is_shared;
    bool may_bypass;
};

static struct cost *cost_of(struct search *search, uint32_t device, const char *event)
{
    const struct series_place place = {0, device, dictionary_add_text(&search->times.events, event)};
    return dictionary_entry(&search->costs, &place, sizeof(place), NULL);
}

/* All that a chosen process does is taken for its work on packets. */
static void add_row(void *context, const struct visited_row *row)
{
    struct search *search = context;
    uint32_t stack = row->key->kernel_stack;
    struct cost *cost = cost_of(search, row->scanned->device, row->event);
    struct stack_stage found = stager_find(&search->stager, row->profile, stack);
    bool in_kernel = dictionary_key_size(&row->profile->stacks, stack);
    const struct named_stack *named = dictionary_value(&row->profile->stacks, stack);
    *(named->context.context == CONTEXT_UNKNOWN ? &cost->unnamed : &cost->named) +=
        in_kernel ? row->counts.samples : 0;
    if (!found.is_on_path && !request_has_task(search->query->request))
        return;
    cost->weights[found.stage < STAGES ? found.stage
                  : in_kernel          ? STAGE_OTHER
                                       : STAGE_USER] += row->counts.weight;
    cost->samples += row->counts.samples;
}

/* A cycle's length is the box's busy time over all the cycles that it sampled. 0 if it is not known. */
static double unit_ns(struct search *search, uint32_t device, const char *event, const struct figure_row *box)
{
    if (event_is_clock(event))
        return 1;
    if (!dictionary_count(&search->all.points)) {
        struct request unfiltered;
        struct query part = *search->query;
        request_init(&unfiltered);
        part.request = &unfiltered;
        query_read_loads(&part, &search->all, 0);
    }
    struct series_point all = series_find(&search->all, device, event);
    double rate = event_load(event, series_point_weight(&all), all.covered.ns);
    return rate > 0 && figure_row_has(box, FIGURE_CPU_BUSY) ? point_sum_rate(&box->at[FIGURE_CPU_BUSY]) / rate
                                                            : 0;
}

static void add_cost(struct search *search, json_t *line, uint32_t device, const struct figure_row *box)
{
    struct main_event event = search->events[device];
    double packets =
        event.name ? point_sum_rate(&box->at[FIGURE_PACKETS]) * (double)event.point->covered.ns / NS_PER_S
                   : 0;
    if (packets <= 0 || !event_stands_for_time(event.name))
        return;
    double elsewhere = request_has_task(search->query->request) ? 0 : box->at[FIGURE_PACKETS_ELSEWHERE].value;
    search->is_shared |= elsewhere > box->at[FIGURE_PACKETS].value / 10;
    if (elsewhere > SWAMPED * box->at[FIGURE_PACKETS].value)
        return;
    const struct cost cost = *cost_of(search, device, event.name);
    if (cost.unnamed > cost.named) {
        search->lacks_names = true;
        return;
    }
    double scale = unit_ns(search, device, event.name, box) / packets;
    double weight = 0;
    json_t *stages = json_object();
    for (size_t i = 0; i < STAGES - (size_t)!request_has_task(search->query->request); i++) {
        json_object_set_new(stages, stage_names[i], json_real((double)cost.weights[i] * scale));
        weight += (double)cost.weights[i];
    }
    json_object_update_new(line,
                           json_pack("{ss sI}", "event", event.name, "samples", (json_int_t)cost.samples));
    search->has_few |= cost.samples < FEW_SAMPLES;
    if (cost.samples && !event_is_clock(event.name))
        json_object_set_new(line, "cycles_per_packet", json_real(weight / packets));
    if (cost.samples && scale > 0)
        json_object_update_new(line, json_pack("{sf sO}", "ns_per_packet", weight * scale, "stages", stages));
    if (scale > 0 && weight * scale < PLAUSIBLE_NS && packets > JUDGED_PACKETS &&
        !request_has_task(search->query->request))
        json_object_set_new(line, "may_bypass_cpu", json_true());
    json_decref(stages);
}

static json_t *list_interfaces(const struct figure_sums *sums)
{
    json_t *interfaces = json_object();
    for (uint32_t i = 0; i < dictionary_count(&sums->rows); i++) {
        const struct figure_row *row = figure_sums_row(sums, i);
        if (!figure_row_has(row, FIGURE_RX_PACKETS))
            continue;
        json_t *counts = json_object();
        for (int figure = FIGURE_RX_PACKETS; figure <= FIGURE_TX_BYTES; figure++)
            json_object_set_new(counts, figure_kinds[figure].name, field_whole(row->at[figure].value));
        json_object_set_new(interfaces, figure_sums_subject(sums, i), counts);
    }
    return interfaces;
}

struct counted {
    const struct run *run;
    struct figure_row box;
    json_t *interfaces;
};

static void keep_device(void *list, const struct run *run, const struct figure_sums *sums)
{
    if (figure_row_has(figure_sums_box(sums), FIGURE_PACKETS))
        *BUFFER_PUSH(list, struct counted) =
            (struct counted){run, *figure_sums_box(sums), list_interfaces(sums)};
}

static void add_line(struct search *search, const struct counted *counted)
{
    const struct figure_row *box = &counted->box;
    json_t *line = query_device_row(counted->run);
    json_object_update_new(
        line,
        json_pack("{so so sf sI sn s{} sb so}", "packets", field_whole(box->at[FIGURE_PACKETS].value),
                  "bytes", field_whole(box->at[FIGURE_PACKET_BYTES].value), "per_second",
                  point_sum_rate(&box->at[FIGURE_PACKETS]), "covered_ns",
                  (json_int_t)box->at[FIGURE_PACKETS].covered_ns, "ns_per_packet", "stages", "may_bypass_cpu",
                  box->at[FIGURE_PACKETS_OFFLOADABLE].value > 0, "interfaces", counted->interfaces));
    json_object_set_new(line, "packets_elsewhere", field_whole(box->at[FIGURE_PACKETS_ELSEWHERE].value));
    add_cost(search, line, counted->run ? counted->run->device_number : 0, box);
    search->may_bypass |= json_is_true(json_object_get(line, "may_bypass_cpu"));
    json_array_append_new(search->lines, line);
}

static void add_notes(const struct search *search)
{
    if (search->lacks_names)
        query_note(search->query, "Where the kernel's functions have no names there is no cost; `query "
                                  "modules` says what is missing.");
    if (search->is_shared)
        query_note(search->query,
                   "The kernel also handled the packets under ELSEWHERE, on loopback or in other "
                   "namespaces. Their cost is included, and where they swamp the rest there is none.");
    if (search->has_few)
        query_note(search->query, "A cost that rests on under 100 samples is rough; take a longer range%s.",
                   request_has_task(search->query->request) ? ", and see that `query processes` has that name"
                                                            : "");
    if (search->may_bypass)
        query_note(search->query, "Packets may bypass the CPU where BYPASS says so, as with hardware "
                                  "offload. Those that reach it then cost more than is shown.");
}

json_t *query_packet_rows(struct query *query)
{
    const uint64_t wanted = FIGURE_BIT(PACKETS) | FIGURE_BIT(PACKET_BYTES) | FIGURE_BIT(PACKETS_OFFLOADABLE) |
                            FIGURE_BIT(PACKETS_ELSEWHERE) | FIGURE_BIT(CPU_BUSY) | FIGURES_OF_INTERFACES;
    bool pooled = query->request->pooled;
    struct buffer counted = {0};
    struct search search = {query, .times.by_device = !pooled, .all.by_device = !pooled,
                            .costs.value_size = sizeof(struct cost), .lines = json_array()};
    struct scanned scanned =
        query_read_figures(query, (struct figure_scan){wanted, 0, pooled, keep_device, &counted});
    if (counted.size)
        query_visit_rows(query, &search.times, (struct scan){.no_user_stacks = true, .context = &search},
                         add_row);
    search.events = series_main_events(&search.times, query->roster->device_count, query->request->event);
    for (size_t i = 0; i < BUFFER_COUNT(&counted, struct counted); i++)
        add_line(&search, &BUFFER_ITEMS(&counted, struct counted)[i]);
    add_notes(&search);
    query_note_covered(query, "The answer", scanned.extent);
    free(search.events);
    buffer_free(&counted);
    dictionary_free(&search.costs);
    series_free(&search.times);
    series_free(&search.all);
    stager_free(&search.stager);
    return search.lines;
}

/* A table shows the stages that had a sample, the dearest first. */
static void add_table_fields(json_t *line)
{
    json_t *stages = json_array();
    json_t *shown = json_object();
    const char *name;
    json_t *ns;
    json_object_foreach (json_object_get(line, "stages"), name, ns)
        if (json_real_value(ns) > 0)
            json_array_append_new(stages, json_pack("{ss sO}", "name", name, "ns", ns));
    rows_rank(stages, 0, "ns");
    for (size_t i = 0; i < json_array_size(stages); i++)
        json_object_set(shown, field_text(json_array_get(stages, i), "name"),
                        json_object_get(json_array_get(stages, i), "ns"));
    json_object_update_new(
        line, json_pack("{so sO ss}", "stages", shown, "all_bytes", json_object_get(line, "bytes"), "bypass",
                        json_is_true(json_object_get(line, "may_bypass_cpu")) ? "maybe" : ""));
    json_decref(stages);
}

void query_packets(struct query *query)
{
    static const struct column columns[] = {
        {"DEVICE", "device"},
        {"PACKETS", "packets"},
        {"BYTES", "all_bytes"},
        {"A SECOND", "per_second"},
        {"NS EACH", "ns_per_packet"},
        {"CYCLES", "cycles_per_packet"},
        {"SAMPLES", "samples"},
        {"ELSEWHERE", "packets_elsewhere"},
        {"BYPASS", "bypass"},
        {"NS BY STAGE", "stages"},
        {0},
    };
    json_t *lines = query_packet_rows(query);
    for (size_t i = 0; query->request->format == FORMAT_TOP && i < json_array_size(lines); i++)
        add_table_fields(json_array_get(lines, i));
    query_write_rows(query, lines, columns,
                     "Packets were not counted. That takes an agent from version 0.2; `perfmote plan` says "
                     "if it fits its budget.");
}
