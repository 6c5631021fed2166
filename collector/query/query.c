#include "collector/query/query.h"

#include <errno.h>

#define QUERY_BYTES_MAX (512 * MIB)

static const struct query_kind kinds[] = {
    {"devices", query_devices},   {"profile", query_profile},   {"counters", query_counters},
    {"events", query_events},     {"annotate", query_annotate}, {"health", query_health},
    {"branches", query_branches}, {"modules", query_modules},
};

const struct query_kind *query_find(const char *name, const struct request *request, struct error *error)
{
    const char *names[COUNT_OF(kinds)];
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        names[i] = kinds[i].name;
    int position = flag_choose(name, names, COUNT_OF(names), error);
    const char *fault = position < 0 || !request
                            ? NULL
                            : query_branches_fault(request, kinds[position].answer == query_branches);
    if (position < 0)
        error_prefix(error, "unknown kind of query: ");
    else if (!request)
        return &kinds[position];
    else if (fault)
        error_write(error, "%s", fault);
    else if ((request->format == FORMAT_FOLDED || request->format == FORMAT_PPROF) &&
             kinds[position].answer != query_profile)
        error_write(error, "folded and pprof are formats of profile only; use top or json for %s", name);
    else if (kinds[position].answer == query_annotate && !request->program && !request->function)
        error_write(error, "annotate needs --program NAME or --function NAME; `query events` lists the "
                           "programs, and `query profile` the functions");
    else if (request->selection.from_ns > request->selection.to_ns)
        error_write(error, "the range ends before it starts; swap from and to");
    else
        return &kinds[position];
    return NULL;
}

int query_run(struct querier *querier, const struct query_kind *kind, const struct request *request,
              struct buffer *out, struct error *error)
{
    struct query query = {.querier = querier, .request = request, .out = out, .error = error};
    store_begin_read(querier->store);
    kind->answer(&query);
    int result = store_end_read(querier->store, error);
    if (result < 0) /* a table may have been loaded in part */
        symbol_cache_free(&querier->symbols);
    symbol_cache_trim(&querier->symbols);
    return result < 0 ? result : query.result;
}

void querier_free(struct querier *querier)
{
    store_close(querier->store);
    unpacker_free(&querier->unpacker);
    symbol_cache_free(&querier->symbols);
}

const WireBatch *query_unpack(struct query *query, const struct stored_batch *stored)
{
    struct unpacked batch;
    if (unpack(&query->querier->unpacker, stored->bytes, stored->size, &batch, query->error) == 0)
        return batch.body;
    error_prefix(query->error, "the store is damaged; restore it, or choose a range without this batch: ");
    query->result = -EIO;
    return NULL;
}

bool query_within(struct query *query, size_t bytes)
{
    if (bytes > QUERY_BYTES_MAX)
        query->result =
            error_set(query->error, E2BIG,
                      "the answer needs more than 512M of memory; ask for fewer devices or a shorter range");
    return query->result == 0;
}
