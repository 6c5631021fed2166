/* `query vitals`: a box's own figures, batch by batch or step by step. */
#include <stdlib.h>

#include "collector/base/json_fields.h"
#include "collector/base/timestamp.h"
#include "collector/query/figure_reader.h"

enum form {
    LEVEL,
    WHOLE_LEVEL,
    RATE,
    SHARE, /* of time */
};

static const struct {
    const char *key;
    enum figure figure;
    enum form form;
} fields[] = {
    {"cpu_load", FIGURE_CPU_BUSY, SHARE},
    {"irq_load", FIGURE_CPU_IRQ, SHARE},
    {"softirq_load", FIGURE_CPU_SOFTIRQ, SHARE},
    {"steal_load", FIGURE_CPU_STEAL, SHARE},
    {"memory_available_bytes", FIGURE_MEMORY_AVAILABLE, WHOLE_LEVEL},
    {"memory_total_bytes", FIGURE_MEMORY_TOTAL, WHOLE_LEVEL},
    {"slab_bytes", FIGURE_MEMORY_SLAB, WHOLE_LEVEL},
    {"pressure_cpu", FIGURE_PRESSURE_CPU, SHARE},
    {"pressure_memory", FIGURE_PRESSURE_MEMORY, SHARE},
    {"pressure_io", FIGURE_PRESSURE_IO, SHARE},
    {"conntrack", FIGURE_CONNTRACK, WHOLE_LEVEL},
    {"conntrack_max", FIGURE_CONNTRACK_MAX, WHOLE_LEVEL},
    {"temperature_celsius", FIGURE_TEMPERATURE, LEVEL},
    {"cpu_frequency_hz", FIGURE_CPU_FREQUENCY, WHOLE_LEVEL},
    {"packets_per_second", FIGURE_PACKETS, RATE},
    {"bytes_per_second", FIGURE_PACKET_BYTES, RATE},
    {"drops_per_second", FIGURE_DROPS, RATE},
};

json_t *query_vital_fields(const struct figure_row *row)
{
    json_t *line = json_object();
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const struct point_sum *sum = &row->at[fields[i].figure];
        enum form form = fields[i].form;
        if (figure_row_has(row, fields[i].figure))
            json_object_set_new(line, fields[i].key,
                                form == WHOLE_LEVEL
                                    ? field_whole(sum->value)
                                    : json_real(form == LEVEL
                                                    ? sum->value
                                                    : point_sum_rate(sum) / (form == SHARE ? NS_PER_S : 1)));
    }
    if (figure_row_has(row, FIGURE_MEMORY_AVAILABLE))
        json_object_set_new(line, "memory_available_least_bytes",
                            field_whole(row->at[FIGURE_MEMORY_AVAILABLE].least));
    if (figure_row_has(row, FIGURE_CONNTRACK) && row->at[FIGURE_CONNTRACK_MAX].value > 0)
        json_object_set_new(line, "conntrack_fill",
                            json_real(row->at[FIGURE_CONNTRACK].value / row->at[FIGURE_CONNTRACK_MAX].value));
    return line;
}

static void add_device(void *lines, const struct run *run, const struct figure_sums *sums)
{
    uint32_t *order = figure_sums_order(sums);
    for (uint32_t i = 0; i < dictionary_count(&sums->rows); i++) {
        const struct figure_row *row = figure_sums_row(sums, order[i]);
        json_t *line = query_device_row(run);
        json_object_update_new(line,
                               json_pack("{ss sI sb}", "time", timestamp_format(row->extent.end_ns).text,
                                         "span_ns", (json_int_t)(row->extent.end_ns - row->extent.start_ns),
                                         "time_uncertain", row->time_uncertain));
        json_object_update_new(line, query_vital_fields(row));
        json_array_append_new(lines, line);
    }
    free(order);
}

void query_vitals(struct query *query)
{
    static const struct column columns[] = {
        {"TIME", "time"},
        {"DEVICE", "device"},
        {"CORES", "cpu_load"},
        {"SOFTIRQ", "softirq_load"},
        {"STEAL", "steal_load"},
        {"AVAILABLE", "memory_available_bytes"},
        {"SLAB", "slab_bytes"},
        {"MEMORY PRESSURE", "pressure_memory"},
        {"CONNTRACK", "conntrack"},
        {"CELSIUS", "temperature_celsius"},
        {"HZ", "cpu_frequency_hz"},
        {"PACKETS/S", "packets_per_second"},
        {"DROPS/S", "drops_per_second"},
        {0},
    };
    const struct request *request = query->request;
    int64_t step_ns = request->step_ns  ? request->step_ns
                      : request->pooled ? query_usual_step(query->roster)
                                        : EACH_BATCH;
    json_t *lines = json_array();
    struct scanned scanned = query_read_figures(
        query, (struct figure_scan){FIGURES_OF_BOX, step_ns, request->pooled, add_device, lines});
    query_write_rows(query, lines, columns, "No vitals match. Agents send them from version 0.2.");
    query_note_covered(query, "The answer", scanned.extent);
}
