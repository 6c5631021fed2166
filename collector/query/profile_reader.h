/* Names the stacks of what a query selects, and adds up the rows that pass its filters. */
#pragma once

#include "collector/query/query.h"
#include "collector/symbolise/named_profile.h"

/* The series gets the time that each event was sampled. */
void query_read_profile(struct query *query, struct named_profile *profile, struct series *times);

/* The same, but the rows too go to the series, which may be by device. */
struct scanned query_read_loads(struct query *query, struct series *loads, int64_t step_ns);

/* Makes it a profile of one event: of those that have rows, the one that was sampled longest. The notes name
 * the others, and say what else bears on its figures. With `alone`, the others' rows go. */
void query_choose_event(struct query *query, struct named_profile *profile, const struct series *times,
                        bool alone);

/* For a series without steps. */
void query_note_other_events(struct query *query, const struct series *series, const char *event);
void query_note_lost_time(struct query *query, struct covered covered);
