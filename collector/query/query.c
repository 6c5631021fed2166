#include "collector/query/query.h"

#include <errno.h>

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
