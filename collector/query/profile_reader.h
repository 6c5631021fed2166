/* Names the stacks of what a query selects, and adds up the rows that pass its filters. */
#pragma once

#include "collector/query/query.h"
#include "collector/symbolise/named_profile.h"

/* The series gets the time that each event was sampled. */
void query_read_profile(struct query *query, struct named_profile *profile, struct series *times);

/* A row that passes the filters. It lasts until the visitor returns. */
struct visited_row {
    struct named_profile *profile; /* has its texts and its stacks */
    const struct named_row *key;
    struct sample_counts counts;
    const char *event;
    const struct scanned_profile *scanned;
};

typedef void row_visitor(void *context, const struct visited_row *row);

/* The same, but the rows go to the visitor, with the scan's context. They are by device if the series is. */
struct scanned query_visit_rows(struct query *query, struct series *times, struct scan scan,
                                row_visitor *visit);

/* The rows too go to the series. */
struct scanned query_read_loads(struct query *query, struct series *loads, int64_t step_ns);

/* Makes it a profile of one event: of those that have rows, the one that was sampled longest. The notes name
 * the others, and say what else bears on its figures. With `alone`, the others' rows go. */
void query_choose_event(struct query *query, struct named_profile *profile, const struct series *times,
                        bool alone);

/* For a series without steps. */
void query_note_other_events(struct query *query, const struct series *series, const char *event);
void query_note_lost_time(struct query *query, struct covered covered);
