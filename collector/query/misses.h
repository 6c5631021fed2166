/* Says which filter has emptied an answer, with the nearest values that exist. */
#pragma once

#include "collector/query/query.h"
#include "common/text.h"

enum missable {
    MISSED_EVENT,
    MISSED_PROCESS,
    MISSED_COMM,
    MISSED_CGROUP,
    MISSED_FUNCTION,
    MISSABLES,
};

struct misses {
    struct shortlist
        nearest[MISSABLES]; /* its word is NULL once the filter has matched, or if there is none */
    bool has_rows;
    bool has_match;
};

struct misses misses_begin(const struct request *request);

/* A value that the data has. */
static inline void misses_offer(struct misses *misses, enum missable filter, const char *value, bool matches)
{
    struct shortlist *nearest = &misses->nearest[filter];
    if (matches)
        nearest->word = NULL;
    else if (nearest->word && !misses->has_match && *value)
        shortlist_offer(nearest, value);
}

void misses_note(struct misses *misses, struct query *query);

/* For a selection that has no batch. */
void misses_note_selection(struct query *query, const struct roster *roster);
