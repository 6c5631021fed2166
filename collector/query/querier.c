/* Runs a query under an account, which holds it to its limit whatever its kind allocates. */
#include <errno.h>

#include "collector/base/account.h"
#include "collector/query/misses.h"

/* For what the account does not see: the program's own pages, SQLite's cache, and blocks that were freed but
 * are still resident. */
#define UNCHARGED_BYTES (64 * MIB)
#define KEPT_BYTES_MAX (32 * MIB)

struct work {
    const struct query_kind *kind;
    struct query query;
};

static void give_notes(struct query *query)
{
    char *line = query->querier->notes;
    if (query->request->format == FORMAT_TOP) {
        buffer_append(query->out, query->notes->bytes, query->notes->size);
        return;
    }
    for (size_t i = 0; i + 1 < LESSER(query->notes->size, QUERY_NOTES_BYTES); i++) {
        uint8_t byte = query->notes->bytes[i];
        *line++ = (char)(byte == '\n' ? ' ' : byte > '~' ? '?' : byte);
    }
    *line = '\0';
}

static void answer_from_rosters(const struct query_kind *kind, struct query *query)
{
    const struct store_selection selections[] = {query->request->selection, request_base(query->request)};
    struct roster rosters[COUNT_OF(selections)] = {0};
    struct buffer notes = {0};
    if (kind->parts & PART_BASE)
        roster_read_rivals(rosters, query->querier->store, selections);
    else
        roster_read(rosters, query->querier->store, selections);
    query->roster = rosters;
    query->notes = &notes;
    kind->answer(query);
    for (size_t i = 0; kind != &query_kind_scrape && i < COUNT_OF(rosters) && rosters[i].store; i++)
        misses_note_selection(query, &rosters[i]);
    give_notes(query);
    query->roster = NULL;
    query->notes = NULL;
    for (size_t i = 0; i < COUNT_OF(rosters); i++)
        roster_free(&rosters[i]);
    json_decref(selections[1].labels);
    buffer_free(&notes);
}

static void answer(void *context)
{
    struct work *work = context;
    struct query *query = &work->query;
    struct querier *querier = query->querier;
    account_adopt(query->out->bytes);
    symbol_cache_begin_query(&querier->symbols);
    store_confine(querier->store, query->request->confinement);
    store_begin_read(querier->store);
    answer_from_rosters(work->kind, query);
    int result = store_end_read(querier->store, query->error);
    if (result < 0) {
        symbol_cache_free(&querier->symbols); /* a table may have been loaded in part */
        query->result = result;
    }
}

static bool unload_a_table(void *symbols)
{
    return symbol_cache_reclaim(symbols);
}

int query_run(struct querier *querier, const struct query_kind *kind, const struct request *request,
              struct buffer *out, struct error *error)
{
    struct work work = {kind, {.querier = querier, .request = request, .out = out, .error = error}};
    struct account account = {
        .limit_bytes = QUERY_BYTES_MAX - UNCHARGED_BYTES,
        .used_bytes = querier->kept_bytes,
        .reclaim = unload_a_table,
        .reclaim_context = &querier->symbols,
        .is_unwanted = querier->is_unwanted,
        .unwanted_context = querier->unwanted_context,
    };
    querier->notes[0] = '\0';
    enum account_end end = account_run(&account, answer, &work);
    if (end == ACCOUNT_FINISHED) {
        symbol_cache_end_query(&querier->symbols);
        account_disown(out->bytes);
        querier->kept_bytes = account.used_bytes;
    } else {
        querier_free(querier);
        buffer_free(out);
    }
    account_close(&account);
    if (end == ACCOUNT_UNWANTED)
        return error_set(error, ECANCELED, "the query was stopped");
    if (end == ACCOUNT_OVERDRAWN)
        return error_set(
            error, E2BIG,
            "the answer needs more than 512M of memory; ask for fewer devices or a shorter range");
    return work.query.result;
}

bool querier_is_bloated(const struct querier *querier)
{
    return querier->kept_bytes > KEPT_BYTES_MAX;
}

void querier_free(struct querier *querier)
{
    store_close(querier->store);
    querier->store = NULL;
    unpacker_free(&querier->unpacker);
    symbol_cache_free(&querier->symbols);
    querier->kept_bytes = 0;
}
