/* `query modules`: the builds whose frames lack names, so that an operator knows which files to supply. */
#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/export/listing.h"
#include "collector/query/profile_reader.h"
#include "collector/symbolise/named_profile.h"

/* Samples with any frame in the module; a stack counts once. */
struct module_tally {
    uint64_t samples;
    uint32_t counted_row; /* plus 1 */
};

struct module_sums {
    struct module_tally all;
    struct module_tally unnamed;
    uint64_t self_samples;
};

static void count(struct module_tally *tally, uint32_t row, uint64_t samples)
{
    tally->samples += tally->counted_row == row + 1 ? 0 : samples;
    tally->counted_row = row + 1;
}

/* For each of the namer's modules. The caller frees them. */
static struct module_sums *sum_modules(const struct named_profile *profile)
{
    struct module_sums *sums = must_allocate(dictionary_count(&profile->namer.modules), sizeof(*sums));
    struct named_sample sample;
    for (uint32_t row = 0; row < dictionary_count(&profile->rows); row++) {
        named_profile_sample(profile, row, &sample);
        for (size_t i = 0; i < sample.depth; i++) {
            struct function function = namer_describe(&profile->namer, sample.functions[i]);
            struct module_sums *sum = &sums[function.module_number];
            count(&sum->all, row, sample.counts.samples);
            if (!function.named)
                count(&sum->unnamed, row, sample.counts.samples);
            sum->self_samples += i + 1 == sample.depth ? sample.counts.samples : 0;
        }
    }
    return sums;
}

static int by_need(const void *left, const void *right, void *context)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    const struct module_sums *sums = context;
    int order = ORDER(sums[b].unnamed.samples, sums[a].unnamed.samples);
    order = order ? order : ORDER(sums[b].all.samples, sums[a].all.samples);
    return order ? order : ORDER(a, b);
}

static enum file_grade grade_of(struct query *query, const struct named_module *module, WireBytes id,
                                const char **name)
{
    static const char *const names[] = {"none", "dynsym", "embedded", "symtab", "dwarf"};
    int source = id.len ? store_table_source(query->querier->store, id) : WIRE_SOURCE(NO_SYMBOLS);
    enum file_grade sent = grade_of_source(source);
    enum file_grade supplied = module->files ? module->files->names.facts.grade : GRADE_NONE;
    *name = sent > supplied && source == WIRE_SOURCE(KALLSYMS) ? "kallsyms" : names[GREATER(sent, supplied)];
    return GREATER(sent, supplied);
}

/* NULL if it is not to be listed. The little that a table of every function leaves unnamed, no file will
 * name. */
static json_t *describe(struct query *query, const struct namer *namer, uint32_t number,
                        const struct module_sums *sum)
{
    const struct named_module *module = dictionary_value(&namer->modules, number);
    const char *kind = module->kind == WIRE_MODULE(USER)            ? "user"
                       : module->kind == WIRE_MODULE(KERNEL)        ? "kernel"
                       : module->kind == WIRE_MODULE(KERNEL_MODULE) ? "kernel_module"
                                                                    : NULL;
    if (!kind || !sum->all.samples)
        return NULL;
    WireBytes id = namer_build_id(namer, number);
    const char *names;
    enum file_grade grade = grade_of(query, module, id, &names);
    bool is_whole = grade >= GRADE_EMBEDDED && sum->unnamed.samples <= sum->all.samples / 10;
    if (!query->request->all && (!id.len || !sum->unnamed.samples || is_whole))
        return NULL;

    const struct debug_file *file = module->files ? &module->files->names : NULL;
    const char *source = file                         ? (file->root_size ? "symbols" : "debuginfod")
                         : strcmp(names, "none") != 0 ? "box"
                                                      : NULL;
    return json_pack("{so ss ss sI sI sI ss ss?}", "build_id", box_id_json(id), "module",
                     dictionary_key(&namer->texts, module->name), "kind", kind, "samples",
                     (json_int_t)sum->all.samples, "unnamed_samples", (json_int_t)sum->unnamed.samples,
                     "self_samples", (json_int_t)sum->self_samples, "names", names, "from", source);
}

static void write_modules(struct query *query, const struct named_profile *profile)
{
    static const struct column columns[] = {
        {"UNNAMED", "unnamed_samples"},
        {"SAMPLES", "samples"},
        {"SELF", "self_samples"},
        {"NAMES", "names"},
        {"FROM", "from"},
        {"BUILD ID", "build_id"},
        {"MODULE", "module"},
        {0},
    };
    const struct request *request = query->request;
    bool as_table = request->format == FORMAT_TOP;
    struct module_sums *sums = sum_modules(profile);
    uint32_t *order = dictionary_sorted(&profile->namer.modules, by_need, sums);
    json_t *rows = json_array();
    size_t listed = 0;
    for (uint32_t i = 0; i < dictionary_count(&profile->namer.modules); i++) {
        json_t *row = describe(query, &profile->namer, order[i], &sums[order[i]]);
        listed += row != NULL;
        if (row && !as_table)
            listing_write_json(query->out, row);
        else if (row && (!request->limit || listed <= request->limit))
            json_array_append(rows, row);
        json_decref(row);
    }
    if (as_table)
        listing_write(query->out, rows, columns,
                      profile->total.samples && !request->all
                          ? "No build with samples lacks its names; --all lists them."
                          : "No sample matches.");
    if (as_table && listed > json_array_size(rows))
        buffer_print(query->out, "%zu more are not shown; --limit 0 shows all.\n",
                     listed - json_array_size(rows));
    json_decref(rows);
    free(order);
    free(sums);
}

void query_modules(struct query *query)
{
    struct named_profile profile;
    named_profile_init(&profile, query->querier->store, &query->querier->symbols);
    profile.namer.detail = DETAIL_BUILDS;
    struct series times = {0};
    query_read_profile(query, &profile, &times);
    write_modules(query, &profile);
    query_note_covered(query, "The answer", profile.extent);
    series_free(&times);
    named_profile_free(&profile);
}
