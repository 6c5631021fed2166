/* `query annotate`: the source lines of a BPF program or a native function, with the samples of each, the
 * hottest first. */
#include <errno.h>
#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/base/json_fields.h"
#include "collector/export/annotated.h"

#include "collector/model/program_name.h"
#include "collector/query/annotation.h"
#include "collector/query/native_annotation.h"
#include "collector/query/profile_reader.h"
#include "common/text.h"

/* The value of a table's id. */
struct subject {
    struct buffer hits;
};

struct annotate {
    struct query *query;
    struct named_profile profile;
    struct dictionary tables;
    struct buffer text;
    json_t *rows;
    json_t *lineless; /* rows of functions without a table, by a key */
    struct series times;
};

static struct subject *table_subject(struct annotate *annotate, WireBytes id)
{
    return dictionary_entry(&annotate->tables, id.data, id.len, NULL);
}

static void add_lineless(struct annotate *annotate, const struct function *function, struct hit hit)
{
    struct program_name program = program_name_of(function->program);
    annotate->text.size = 0;
    buffer_print(&annotate->text, "%s/%s/%d", function->program, function->name, function->build_id.len > 0);
    json_t *row = json_object_get(annotate->lineless, buffer_text(&annotate->text));
    if (!row) {
        row = json_pack("{ss ss ss sn sn sn sI sI sI s[] ss so}", "program", program.name, "tag", program.tag,
                        "function", hit.function, "file", "line", "source", "samples", (json_int_t)0,
                        "self_samples", (json_int_t)0, "weight", (json_int_t)0, "spans", "lacks",
                        function->build_id.len ? "table" : "lines", "table", box_id_json(function->build_id));
        json_object_set_new(annotate->lineless, buffer_text(&annotate->text), row);
        json_array_append(annotate->rows, row);
    }
    annotation_count(row, &hit);
}

/* A helper's time is that of the line which called it. An interrupt's is not. */
static void add_sample(struct annotate *annotate, const struct named_sample *sample)
{
    const struct namer *namer = &annotate->profile.namer;
    for (size_t i = sample->depth; i-- > sample->depth - sample->kernel_depth;) {
        if (namer_marks(namer, sample->functions[i]) & (MARK_IRQ | MARK_SOFTIRQ))
            return;
        struct function function = namer_describe(namer, sample->functions[i]);
        if (!function_in_program(&function, annotate->query->request->program))
            continue;
        struct hit hit = {function.offset, sample->counts.samples,
                          i + 1 == sample->depth ? sample->counts.samples : 0, sample->counts.weight,
                          program_name_of(function.name).name};
        bool is_stored = function.build_id.len &&
                         (dictionary_has(&annotate->tables, function.build_id.data, function.build_id.len) ||
                          store_table_source(annotate->query->querier->store, function.build_id));
        if (is_stored)
            *BUFFER_PUSH(&table_subject(annotate, function.build_id)->hits, struct hit) = hit;
        else
            add_lineless(annotate, &function, hit);
        return;
    }
}

static void add_loads(void *context, const struct scanned_batch *batch)
{
    struct annotate *annotate = context;
    const WireBatch *body = batch->body;
    for (size_t i = 0; i < body->n_events; i++) {
        const WireBpfEvent *event = body->events[i]->bpf;
        if (!event || !event->table.len)
            continue;
        struct id_text table = box_id_text(event->table);
        struct program_name program = {.name = box_text(&annotate->text, event->name), .table = table.text};
        text_to_hex(program.tag, event->tag.data, event->tag.len);
        if (program_name_matches(program, annotate->query->request->program))
            table_subject(annotate, event->table);
    }
}

static int compare_hits(const void *left, const void *right)
{
    return ORDER(((const struct hit *)left)->offset, ((const struct hit *)right)->offset);
}

static void add_table(struct annotate *annotate, uint32_t number)
{
    struct query *query = annotate->query;
    WireBytes id =
        wire_bytes(dictionary_key(&annotate->tables, number), dictionary_key_size(&annotate->tables, number));
    struct buffer *hits = &((struct subject *)dictionary_value(&annotate->tables, number))->hits;
    size_t count = BUFFER_COUNT(hits, struct hit);
    size_t first = json_array_size(annotate->rows);
    struct program_table table = {0};
    if (count)
        qsort(hits->bytes, count, sizeof(struct hit), compare_hits);
    if (program_table_load(&table, query->querier->store, &query->querier->unpacker, id))
        annotation_add_rows(annotate->rows, &table, BUFFER_ITEMS(hits, struct hit), count);
    else if (count && query->result == 0)
        query->result = error_set(query->error, EIO,
                                  "the program's stored table is damaged, or larger than 256M; `query "
                                  "profile` still has its functions");
    for (size_t i = first; i < json_array_size(annotate->rows); i++)
        json_object_set_new(json_array_get(annotate->rows, i), "table", box_id_json(id));
    program_table_free(&table);
    buffer_free(hits);
}

struct ranking {
    const json_t *rows;
    const char *key;
};

static json_int_t amount_of(const struct ranking *ranking, size_t row)
{
    return field_number(json_array_get(ranking->rows, row), ranking->key);
}

static int compare_rows(const void *left, const void *right, void *ranking)
{
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    int order = ORDER(amount_of(ranking, b), amount_of(ranking, a));
    return order ? order : ORDER(a, b);
}

static json_t *ranked(json_t *rows, const char *key)
{
    struct ranking ranking = {rows, key};
    size_t count = json_array_size(rows);
    size_t *order = must_allocate(count, sizeof(*order));
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        order[i] = i;
        total += (double)amount_of(&ranking, i);
    }
    qsort_r(order, count, sizeof(*order), compare_rows, &ranking);
    json_t *sorted = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *row = json_array_get(rows, order[i]);
        json_object_set_new(row, "share",
                            json_real((double)amount_of(&ranking, order[i]) / GREATER(total, 1)));
        json_array_append(sorted, row);
    }
    free(order);
    return sorted;
}

static void merge_places(struct query *query, struct named_profile *profile, struct series *times,
                         const char *subject)
{
    named_profile_init(profile, query->querier->store, &query->querier->symbols);
    profile->namer.detail = DETAIL_PLACES;
    profile->namer.subject = subject;
    query->notes->size = 0; /* of a search that found nothing */
    query_read_profile(query, profile, times);
    query_choose_event(query, profile, times, true);
    query_note_covered(query, "The answer", profile->extent);
}

static void add_program(struct query *query, json_t *rows)
{
    struct annotate annotate = {
        .query = query, .tables.value_size = sizeof(struct subject), .rows = rows, .lineless = json_object()};
    merge_places(query, &annotate.profile, &annotate.times, query->request->program);
    struct named_sample *sample = must_allocate(1, sizeof(*sample));
    for (uint32_t row = 0; row < dictionary_count(&annotate.profile.rows); row++) {
        named_profile_sample(&annotate.profile, row, sample);
        add_sample(&annotate, sample);
    }
    free(sample);
    if (!dictionary_count(&annotate.profile.rows)) /* a program without samples still has lines */
        scan_roster(query->roster,
                    &(struct scan){.class = BATCH_EVENTS, .batch = add_loads, .context = &annotate});
    for (uint32_t i = 0; i < dictionary_count(&annotate.tables); i++)
        add_table(&annotate, i);
    json_decref(annotate.lineless);
    dictionary_free(&annotate.tables);
    buffer_free(&annotate.text);
    named_profile_free(&annotate.profile);
    series_free(&annotate.times);
}

/* --program falls back to this, and then selects nothing else. */
static void add_function(struct query *query, json_t *rows)
{
    struct request request = *query->request;
    if (!request.function) {
        request.function = request.program;
        request.program = NULL;
    }
    struct query native = *query;
    native.request = &request;
    struct named_profile profile;
    struct series times = {0};
    merge_places(&native, &profile, &times, request.function);
    native_annotation_add_rows(rows, &profile);
    named_profile_free(&profile);
    series_free(&times);
}

void query_annotate(struct query *query)
{
    json_t *found = json_array();
    if (!query->request->function)
        add_program(query, found);
    if (query->result == 0 && !json_array_size(found))
        add_function(query, found);
    json_t *rows = ranked(found, query->request->samples ? "samples" : "weight");
    if (query->result == 0 && query->request->format == FORMAT_JSON)
        annotated_write_json(query->out, rows);
    else if (query->result == 0)
        annotated_write(query->out, rows, query->request->limit);
    json_decref(rows);
    json_decref(found);
}
