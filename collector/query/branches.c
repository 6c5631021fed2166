/* `query branches`: the hot or badly predicted edges, or the straight runs, by name. */
#include <inttypes.h>
#include <stdlib.h>

#include "collector/export/feedback.h"
#include "collector/export/listing.h"
#include "collector/query/branch_reader.h"

static uint64_t rank_of(const struct branch_sum *sum, const struct request *request)
{
    return request_sorts_by(request, "mispredicted") ? sum->mispredicted
           : request_sorts_by(request, "cycles")     ? sum->cycles
                                                     : sum->count;
}

static int by_rank(const void *left, const void *right, void *context)
{
    const struct branch_reader *reader = context;
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    const struct branch_sum *a_sum = dictionary_value(&reader->sums.items, a);
    const struct branch_sum *b_sum = dictionary_value(&reader->sums.items, b);
    const struct request *wanted = reader->query->request;
    int order = ORDER(rank_of(b_sum, wanted), rank_of(a_sum, wanted));
    order = order ? order : ORDER(b_sum->count, a_sum->count);
    return order ? order : ORDER(a, b);
}

static uint32_t function_at(struct branch_reader *reader, struct code_place place)
{
    return namer_function(&reader->namer, branch_sums_module(&reader->sums, place)->namer_module,
                          place.offset, false);
}

static bool is_in_program(struct branch_reader *reader, struct code_place place)
{
    struct function function = namer_describe(&reader->namer, function_at(reader, place));
    return function_in_program(&function, reader->query->request->program);
}

static bool is_listed(struct branch_reader *reader, const struct branch_ends *ends)
{
    const struct request *request = reader->query->request;
    if (ends->is_run != request->runs)
        return false;
    return !request->program || is_in_program(reader, ends->from) || is_in_program(reader, ends->to);
}

static json_t *place_json(struct branch_reader *reader, struct code_place place)
{
    const char *module = dictionary_key(&reader->sums.texts, branch_sums_module(&reader->sums, place)->name);
    return json_sprintf("%s+0x%" PRIx64, module, place.offset);
}

static void describe_end(json_t *row, struct branch_reader *reader, struct code_place place,
                         const char *const keys[3])
{
    json_object_set_new(row, keys[0],
                        json_string(namer_describe(&reader->namer, function_at(reader, place)).name));
    json_object_set_new(
        row, keys[1],
        json_string(dictionary_key(&reader->sums.texts, branch_sums_module(&reader->sums, place)->name)));
    json_object_set_new(row, keys[2], json_integer((json_int_t)place.offset));
}

static json_t *row_of(struct branch_reader *reader, const struct branch_ends *ends,
                      const struct branch_sum *sum)
{
    json_t *counters = json_object();
    json_t *saturated = json_object();
    for (uint32_t next = sum->counters; next;) {
        const struct logged_sum *logged = dictionary_value(&reader->sums.counters, next - 1);
        const char *event = dictionary_key(&reader->sums.texts, logged->event);
        json_object_set_new(counters, event, json_integer((json_int_t)logged->sum));
        json_object_set_new(saturated, event, json_integer((json_int_t)logged->saturated));
        next = logged->next;
    }
    json_t *row = json_pack("{ss}", "kind", ends->is_run ? "run" : "edge");
    describe_end(row, reader, ends->from, (const char *const[]){"from", "from_module", "from_offset"});
    describe_end(row, reader, ends->to, (const char *const[]){"to", "to_module", "to_offset"});
    json_object_update_new(row,
                           json_pack("{sI sI sI sI sI so so}", "count", (json_int_t)sum->count,
                                     "mispredicted", (json_int_t)sum->mispredicted, "judged",
                                     (json_int_t)sum->judged, "cycles", (json_int_t)sum->cycles, "timed",
                                     (json_int_t)sum->timed, "counters", counters, "saturated", saturated));
    return row;
}

/* What the PMU did not measure is left blank. */
static json_t *fit_for_table(json_t *row, struct branch_reader *reader, const struct branch_ends *ends,
                             const struct branch_sum *sum)
{
    json_object_set_new(row, "from_at", place_json(reader, ends->from));
    json_object_set_new(row, "to_at", place_json(reader, ends->to));
    if (sum->judged)
        json_object_set_new(row, "missed_percent",
                            json_real(100.0 * (double)sum->mispredicted / (double)sum->judged));
    else
        json_object_del(row, "mispredicted");
    if (sum->timed)
        json_object_set_new(row, "mean_cycles", json_real((double)sum->cycles / (double)sum->timed));
    return row;
}

static void write_table(struct branch_reader *reader, const json_t *rows)
{
    bool runs = reader->query->request->runs;
    bool logged = dictionary_count(&reader->sums.counters);
    const struct {
        struct column column;
        bool shown;
    } offered[] = {
        {{"COUNT", "count"}, true},
        {{"MISSED", "mispredicted"}, !runs},
        {{"RATE", "missed_percent"}, !runs},
        {{"MEAN CYCLES", "mean_cycles"}, true},
        {{"FROM", "from"}, true},
        {{"TO", "to"}, !runs},
        {{"FROM AT", "from_at"}, true},
        {{"TO AT", "to_at"}, true},
        {{"EVENTS", "counters"}, logged},
        {{"SATURATED", "saturated"}, logged},
    };
    struct column columns[COUNT_OF(offered) + 1] = {0};
    for (size_t i = 0, count = 0; i < COUNT_OF(offered); i++)
        if (offered[i].shown)
            columns[count++] = offered[i].column;
    listing_write(
        reader->query->out, rows, columns,
        runs
            ? "No run matches. Runs need branch stacks of every kind of branch, with no filter such as calls."
            : "No branch matches. They come from `perfmote run --branches`, or a replay of `perf record "
              "-b`.");
}

static void write_list(struct branch_reader *reader)
{
    struct query *query = reader->query;
    bool as_table = query->request->format == FORMAT_TOP;
    uint64_t limit = as_table && query->request->limit ? query->request->limit : UINT64_MAX;
    uint32_t *order = dictionary_sorted(&reader->sums.items, by_rank, reader);
    json_t *rows = json_array();

    for (uint32_t i = 0; i < dictionary_count(&reader->sums.items) && json_array_size(rows) < limit; i++) {
        const struct branch_ends *ends = dictionary_key(&reader->sums.items, order[i]);
        const struct branch_sum *sum = dictionary_value(&reader->sums.items, order[i]);
        if (!is_listed(reader, ends))
            continue;
        json_t *row = row_of(reader, ends, sum);
        if (as_table)
            json_array_append(rows, fit_for_table(row, reader, ends, sum));
        else
            listing_write_json(query->out, row);
        json_decref(row);
    }
    if (as_table)
        write_table(reader, rows);
    json_decref(rows);
    free(order);
}

void query_branches(struct query *query)
{
    const struct request *request = query->request;
    const struct feedback_target target = {request->module, &request->layout, request->format == FORMAT_BOLT};
    struct branch_reader reader;
    branch_reader_read(&reader, query);
    if (query->result == 0 && request->format > FORMAT_JSON)
        query->result = feedback_write(query->out, &reader.sums, &target, query->error);
    else if (query->result == 0)
        write_list(&reader);
    branch_reader_free(&reader);
}
