/* Sums the branches that a query selects, and keeps what can name their ends. */
#pragma once

#include "collector/model/branches.h"
#include "collector/query/query.h"
#include "collector/symbolise/namer.h"

struct branch_reader {
    struct query *query;
    struct namer namer;
    struct branch_sums sums;
    struct buffer text;
};

/* Free the reader even if the query has failed. */
void branch_reader_read(struct branch_reader *reader, struct query *query);
void branch_reader_free(struct branch_reader *reader);
