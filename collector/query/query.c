#include "collector/query/query.h"

#include <errno.h>

#define STACKS (1 << FORMAT_FOLDED | 1 << FORMAT_FLAME)

static const struct query_kind kinds[] = {
    {"devices", query_devices, 0},   {"labels", query_labels, 0},
    {"fleet", query_fleet, 0},       {"profile", query_profile, STACKS | 1 << FORMAT_PPROF},
    {"diff", query_diff, STACKS},    {"timeline", query_timeline, 0},
    {"counters", query_counters, 0}, {"events", query_events, 0},
    {"annotate", query_annotate, 0}, {"health", query_health, 0},
    {"losses", query_losses, 0},     {"branches", query_branches, 1 << FORMAT_AUTOFDO | 1 << FORMAT_BOLT},
    {"modules", query_modules, 0},
};

static const struct query_kind flame = {"profile", query_flame, STACKS};

/* What is wrong with the request for this kind, or NULL. */
static const char *fault_of(const struct query_kind *kind, const struct request *request)
{
    const char *fault = query_branches_fault(request, kind->answer == query_branches);
    if (fault)
        return fault;
    if (request->format > FORMAT_JSON && !(kind->formats >> request->format & 1))
        return "folded, flame and pprof are formats of profile only, and the first two of diff; use top or "
               "json";
    if (kind->answer == query_annotate && !request->program && !request->function)
        return "annotate needs --program NAME or --function NAME; `query events` lists the programs, and "
               "`query profile` the functions";
    if (kind->answer == query_diff && !request_has_base(request))
        return "diff needs a base, as in --label firmware=4.2 --base-label firmware=4.1; or give "
               "--base-device, or --base-from and --base-to";
    if (kind->answer != query_diff && request_has_base(request))
        return "--base-device, --base-label, --base-from and --base-to are for diff only";
    if (request->step_ns && kind->answer != query_timeline && kind->answer != query_counters)
        return "--step is for timeline and counters only";
    if (request->selection.from_ns > request->selection.to_ns)
        return "the range ends before it starts; swap from and to";
    if (request->base.from_ns > request->base.to_ns)
        return "the base's range ends before it starts; swap base-from and base-to";
    return NULL;
}

const struct query_kind *query_find(const char *name, const struct request *request, struct error *error)
{
    const char *names[COUNT_OF(kinds)];
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        names[i] = kinds[i].name;
    int position = flag_choose(name, names, COUNT_OF(names), error);
    if (position < 0) {
        error_prefix(error, "unknown kind of query: ");
        return NULL;
    }
    const struct query_kind *kind = &kinds[position];
    const char *fault = request ? fault_of(kind, request) : NULL;
    if (fault) {
        error_write(error, "%s", fault);
        return NULL;
    }
    return request && request->format == FORMAT_FLAME && kind->answer == query_profile ? &flame : kind;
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

void query_write_rows(struct query *query, json_t *rows, const struct column *columns, const char *if_empty)
{
    listing_write(query->out, rows, query->request->format == FORMAT_JSON ? NULL : columns, if_empty);
    json_decref(rows);
}
