#include "collector/query/scrape_figures.h"

#include <stdlib.h>

#include "collector/base/json_fields.h"
#include "collector/query/figure_reader.h"
#include "collector/query/profile_reader.h"

/* A box tells of each interface and process this often at least, unless its interval is longer. */
#define DETAIL_NS (60 * NS_PER_S)

enum {
    DETAILS_MAX = 200 /* series of one kind, for one device */
};

struct scrape {
    struct exposition *exposition;
    struct dictionary measured; /* the numbers of the devices that have a load */
    size_t omitted;
};

static void add_vitals(void *context, const struct run *run, const struct figure_sums *sums)
{
    static const struct {
        const char *key;
        struct family family;
    } families[] = {
        {"cpu_load", {"device_cpu_load", "Cores kept busy in the latest intervals."}},
        {"irq_load", {"device_irq_load", "Cores kept busy by interrupts."}},
        {"softirq_load", {"device_softirq_load", "Cores kept busy by softirqs."}},
        {"steal_load", {"device_steal_load", "Cores that the hypervisor withheld."}},
        {"memory_available_bytes", {"device_memory_available_bytes", "The kernel's MemAvailable."}},
        {"memory_total_bytes", {"device_memory_size_bytes", "The kernel's MemTotal."}},
        {"slab_bytes", {"device_slab_bytes", "The kernel's own allocations."}},
        {"pressure_cpu",
         {"device_cpu_pressure_ratio", "The share of time in which a task waited for a CPU."}},
        {"pressure_memory",
         {"device_memory_pressure_ratio", "The share of time in which a task waited for memory."}},
        {"pressure_io", {"device_io_pressure_ratio", "The share of time in which a task waited for I/O."}},
        {"conntrack_fill", {"device_conntrack_fill_ratio", "How full the table of connections is."}},
        {"temperature_celsius", {"device_temperature_celsius", "The hottest sensor."}},
        {"cpu_frequency_hz", {"device_cpu_frequency_hertz", "The mean clock of the sampled CPUs."}},
        {"packets_per_second", {"device_packet_rate", "Packets received a second."}},
        {"drops_per_second", {"device_drop_rate", "Packets dropped a second."}},
    };
    struct scrape *scrape = context;
    const struct figure_row *box = figure_sums_box(sums);
    json_t *fields = query_vital_fields(box);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (json_object_get(fields, families[i].key))
            exposition_add(scrape->exposition, families[i].family, LABELS("device", run->device),
                           json_number_value(json_object_get(fields, families[i].key)));
    if (figure_row_has(box, FIGURE_OOM_KILLS))
        exposition_add(scrape->exposition, (struct family){"device_oom_kills_total", "OOM kills since boot."},
                       LABELS("device", run->device), box->at[FIGURE_OOM_KILLS].value);
    if (figure_row_has(box, FIGURE_CPU_BUSY))
        dictionary_add(&scrape->measured, &run->device_number, sizeof(run->device_number), NULL);
    json_decref(fields);
}

/* Processes of one name are added up, so that a restart makes no new series. */
static void add_details(void *context, const struct run *run, const struct figure_sums *sums)
{
    struct scrape *scrape = context;
    struct dictionary sizes = {.value_size = sizeof(double)};
    int64_t told_ns = INT64_MIN; /* when every process was last told of */
    for (uint32_t i = 0; i < dictionary_count(&sums->rows); i++)
        if (strcmp(figure_sums_subject(sums, i), "0 " FIGURE_OTHERS) == 0)
            told_ns = figure_sums_row(sums, i)->extent.end_ns;
    for (uint32_t i = 0; i < dictionary_count(&sums->rows); i++) {
        const struct figure_row *row = figure_sums_row(sums, i);
        const char *subject = figure_sums_subject(sums, i);
        scrape->omitted += i >= DETAILS_MAX;
        if (i >= DETAILS_MAX)
            continue;
        for (int figure = FIGURE_RX_PACKETS; figure <= FIGURE_TX_PACKETS;
             figure += FIGURE_TX_PACKETS - FIGURE_RX_PACKETS)
            if (figure_row_has(row, figure))
                exposition_add(scrape->exposition,
                               (struct family){"device_interface_packet_rate",
                                               "Packets a second, in the latest minute."},
                               LABELS("device", run->device, "interface", subject, "direction",
                                      figure == FIGURE_RX_PACKETS ? "rx" : "tx"),
                               point_sum_rate(&row->at[figure]));
        if (figure_row_has(row, FIGURE_PROCESS_RSS) && row->extent.end_ns >= told_ns &&
            !figure_row_has(row, FIGURE_PROCESS_ENDED) && strchr(subject, ' '))
            *(double *)dictionary_entry_text(&sizes, strchr(subject, ' ') + 1) +=
                row->at[FIGURE_PROCESS_RSS].value;
        if (figure_row_has(row, FIGURE_CGROUP_RSS))
            exposition_add(scrape->exposition,
                           (struct family){"device_cgroup_resident_bytes",
                                           "The resident memory of a cgroup's own processes."},
                           LABELS("device", run->device, "cgroup", subject),
                           row->at[FIGURE_CGROUP_RSS].value);
    }
    for (uint32_t i = 0; i < dictionary_count(&sizes); i++)
        exposition_add(
            scrape->exposition,
            (struct family){"device_process_resident_bytes",
                            "The resident memory of the largest and the fastest growing processes."},
            LABELS("device", run->device, "process", dictionary_key(&sizes, i)),
            *(const double *)dictionary_value(&sizes, i));
    dictionary_free(&sizes);
}

static void add_drops(struct scrape *scrape, json_t *lines)
{
    json_t *counts = json_object();
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        field_add(counts, field_text(line, "device"), 1);
        if (field_number(counts, field_text(line, "device")) > DETAILS_MAX)
            scrape->omitted++;
        else
            exposition_add(
                scrape->exposition,
                (struct family){"device_drop_reason_rate", "Packets dropped a second, by reason and place."},
                LABELS("device", field_text(line, "device"), "reason", field_text(line, "reason"),
                       "interface", field_text(line, "interface"), "function", field_text(line, "function")),
                json_number_value(json_object_get(line, "per_second")));
    }
    json_decref(counts);
    json_decref(lines);
}

static void add_costs(struct scrape *scrape, json_t *lines)
{
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        const char *stage;
        json_t *ns;
        json_object_foreach (json_object_get(line, "stages"), stage, ns)
            exposition_add(scrape->exposition,
                           (struct family){"device_packet_cost_seconds",
                                           "CPU time for each packet in the latest minute, by stage."},
                           LABELS("device", field_text(line, "device"), "stage", stage),
                           json_real_value(ns) / NS_PER_S);
    }
    json_decref(lines);
}

/* For agents that do not measure their box's busy time. */
static void add_sampled_loads(struct scrape *scrape, struct query *query, struct roster *roster)
{
    struct series loads = {.by_device = true};
    size_t count = roster->run_count;
    roster->run_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!dictionary_has(&scrape->measured, &roster->runs[i].device_number, sizeof(uint32_t)))
            roster->runs[roster->run_count++] = roster->runs[i];
    query_read_loads(query, &loads, 0);
    struct main_event *events = series_main_events(&loads, roster->device_count, NULL);
    for (const struct run *run = roster->runs; run < roster->runs + roster->run_count; run++) {
        struct main_event event = events[run->device_number];
        if (event.name && event_is_clock(event.name))
            exposition_add(scrape->exposition,
                           (struct family){"device_cpu_load", "Cores kept busy in the latest intervals."},
                           LABELS("device", run->device),
                           event_load(event.name, series_point_weight(event.point), event.point->covered.ns));
    }
    free(events);
    series_free(&loads);
}

size_t scrape_figures(struct query *query, struct exposition *exposition)
{
    struct scrape scrape = {.exposition = exposition};
    query_read_figures(query, (struct figure_scan){FIGURES_OF_BOX, 0, false, add_vitals, &scrape});
    add_drops(&scrape, query_drop_rows(query));

    struct roster longer = *query->roster;
    struct query part = *query;
    part.roster = &longer;
    longer.runs = must_allocate(longer.run_count, sizeof(*longer.runs));
    for (size_t i = 0; i < longer.run_count; i++) {
        longer.runs[i] = query->roster->runs[i];
        if (longer.runs[i].from_ns != INT64_MAX)
            longer.runs[i].from_ns -=
                LESSER(DETAIL_NS, 6 * LESSER(longer.runs[i].longest_span_ns, DETAIL_NS));
    }
    query_read_figures(&part, (struct figure_scan){FIGURES_OF_INTERFACES | FIGURE_BIT(PROCESS_RSS) |
                                                       FIGURE_BIT(PROCESS_ENDED) | FIGURE_BIT(CGROUP_RSS),
                                                   0, false, add_details, &scrape});
    add_costs(&scrape, query_packet_rows(&part));
    add_sampled_loads(&scrape, &part, &longer);
    free(longer.runs);
    dictionary_free(&scrape.measured);
    return scrape.omitted;
}
