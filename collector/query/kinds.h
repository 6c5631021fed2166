/* The kinds of query. The help, the routes, the checks of a request and the fuzzer all go by this table. */
#pragma once

#include "collector/query/request.h"

struct query;

/* The parts of a request that only some kinds take. A device, labels and a range suit them all. */
enum request_part {
    PART_TASKS = 1 << 0,
    PART_PROGRAM = 1 << 1,
    PART_EVENT_AND_CPU = 1 << 2,
    PART_STACKS = 1 << 3,
    PART_AMOUNT = 1 << 4,
    PART_SCOPE = 1 << 5,
    /* Those above have no effect on another kind; those below are refused. */
    PART_STEP = 1 << 6,
    PART_BASE = 1 << 7,
    PART_BRANCHES = 1 << 8,
    PART_SERIES = 1 << 9,
    PART_POOLED = 1 << 10,
    PART_BY = 1 << 11,
};

struct query_kind {
    const char *name;
    const char *help;
    void (*answer)(struct query *query);
    unsigned parts;   /* a set of enum request_part */
    unsigned formats; /* a bit for each that it has beside top and json */
    /* What else is wrong with a request, or NULL. The function may be NULL too. */
    const char *(*check)(const struct request *request);
    const char *orders;                /* for --sort, with | between them; or NULL */
    int (*status)(const char *answer); /* the command's exit status; NULL for 0 */
};

/* One without a name ends it. */
extern const struct query_kind query_kinds[];

/* The devices' part of /metrics, which has no other route. */
extern const struct query_kind query_kind_scrape;

/* NULL, with an error, for an unknown kind or a request that does not suit it. The request may be NULL. */
const struct query_kind *query_find(const char *name, const struct request *request, struct error *error);

/* Appends the kinds, each with its filters and formats, for --help. */
void query_kinds_describe(struct buffer *out);
