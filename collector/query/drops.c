/* `query drops`: dropped packets, by reason, interface and function. */
#include <stdlib.h>

#include "collector/base/json_fields.h"
#include "collector/base/timestamp.h"
#include "collector/query/figure_reader.h"
#include "collector/symbolise/namer.h"
#include "common/text.h"

struct search {
    struct query *query;
    struct namer namer;
    json_t *lines;
    bool were_counted;
};

/* MODULE BUILD_ID OFFSET, of a return address. */
static void add_function(struct search *search, json_t *line, char *place)
{
    uint8_t id[WIRE_BUILD_ID_MAX];
    const char *name = strsep(&place, " ");
    const char *hex = strsep(&place, " ");
    if (!place || strlen(hex) > 2 * sizeof(id) || !text_from_hex(id, strlen(hex) / 2, hex))
        return;
    WireModule module = WIRE_INIT(MODULE);
    module.kind = *name == '[' ? WIRE_MODULE(KERNEL) : WIRE_MODULE(KERNEL_MODULE);
    module.name = wire_text(name);
    module.build_id = wire_bytes(id, strlen(hex) / 2);
    uint32_t function = namer_function(&search->namer, namer_module(&search->namer, &module),
                                       strtoull(place, NULL, 16), true);
    json_object_set_new(line, "function", json_string(namer_describe(&search->namer, function).name));
}

static json_t *describe(struct search *search, const struct run *run, const char *subject)
{
    struct buffer copy = {0};
    buffer_append(&copy, subject, strlen(subject) + 1);
    char *rest = (char *)copy.bytes;
    json_t *line = query_device_row(run);
    json_object_set_new(line, "reason", json_string(strsep(&rest, " ")));
    const char *interface = strsep(&rest, " ");
    if (interface && strcmp(interface, FIGURE_NO_INTERFACE) != 0)
        json_object_set_new(
            line, "interface",
            json_string(strcmp(interface, FIGURE_FOREIGN_INTERFACE) == 0 ? "[other namespace]" : interface));
    if (rest)
        add_function(search, line, rest);
    buffer_free(&copy);
    return line;
}

/* Two places in one function make one line. */
static json_t *line_like(struct search *search, struct dictionary *known, json_t *line)
{
    struct buffer key = {0};
    listing_write_json(&key, line);
    json_t **found = dictionary_entry(known, key.bytes, key.size, NULL);
    buffer_free(&key);
    if (!*found)
        json_array_append(search->lines, *found = line);
    json_decref(line);
    return *found;
}

static void add_device(void *context, const struct run *run, const struct figure_sums *sums)
{
    struct search *search = context;
    struct dictionary known = {.value_size = sizeof(json_t *)};
    int64_t step_ns = search->query->request->step_ns;
    const struct figure_row *box = figure_sums_box(sums);
    uint32_t *order = figure_sums_order(sums);
    for (uint32_t i = 0; i < dictionary_count(&sums->rows); i++) {
        const struct figure_row *row = figure_sums_row(sums, order[i]);
        search->were_counted = true;
        if (!figure_row_has(row, FIGURE_DROPPED))
            continue;
        json_t *line = describe(search, run, figure_sums_subject(sums, order[i]));
        if (step_ns)
            json_object_set_new(line, "time", json_string(timestamp_format(row->step_ns).text));
        line = line_like(search, &known, line);
        double count = (double)field_number(line, "count") + row->at[FIGURE_DROPPED].value;
        json_object_set_new(line, "count", field_whole(count));
        if (figure_row_has(box, FIGURE_DROPS))
            json_object_set_new(line, "per_second",
                                json_real(count * NS_PER_S / (double)box->at[FIGURE_DROPS].covered_ns));
    }
    free(order);
    dictionary_free(&known);
}

static struct search read_lines(struct query *query)
{
    const struct request *request = query->request;
    struct search search = {query, .lines = json_array()};
    namer_init(&search.namer, query->querier->store, &query->querier->symbols);
    struct scanned scanned = query_read_figures(
        query, (struct figure_scan){FIGURE_BIT(DROPS) | FIGURE_BIT(DROPPED), request->step_ns,
                                    request->pooled, add_device, &search});
    namer_free(&search.namer);
    if (!request->step_ns)
        rows_rank(search.lines, 0, "count");
    query_note_covered(query, "The answer", scanned.extent);
    return search;
}

json_t *query_drop_rows(struct query *query)
{
    return read_lines(query).lines;
}

void query_drops(struct query *query)
{
    static const struct column columns[] = {
        {"TIME", "time"},
        {"DEVICE", "device"},
        {"COUNT", "count"},
        {"REASON", "reason"},
        {"INTERFACE", "interface"},
        {"FUNCTION", "function"},
        {0},
    };
    struct search search = read_lines(query);
    const char *if_empty = search.were_counted
                               ? "No packet was dropped."
                               : "Drops were not counted. That takes an agent from version 0.2, without "
                                 "--drops off; `perfmote plan` says if they fit its budget.";
    if (query->request->step_ns)
        query_write_rows(query, search.lines, columns, if_empty);
    else
        query_write_ranked(query, search.lines, columns + 1, if_empty);
}
