/* What a kind of store provides, and what the kinds share. In a store the first failure sticks, and later
 * statements do nothing, so a sequence of them is checked once. */
#pragma once

#include "collector/rollup/profile_merge.h"
#include "collector/store/store.h"

#define STORE_DIGEST_MASK (UINT64_MAX >> 2) /* SQLite's sums must not overflow */
/* Past this, the sum of a query's profiles is handed over and another begun. */
#define STORE_MERGE_BYTES_MAX (64 * MIB)

struct store {
    const struct backend *backend;
    bool failed;
    struct error error;
};

/* A batch, or a stretch of consecutive batches that has been rolled up or has expired. */
struct stretch {
    int64_t first; /* negative for a mark, whose batches have expired: see stretch_first */
    int64_t sequence;
    int64_t checksum; /* of the last */
    int64_t start_ns;
    int64_t opens_ns; /* a range must end after this to hold it: a batch's start, or a roll-up's first end */
    int64_t end_ns;
    int64_t dated_ns; /* what retention goes by: its end, or its arrival if its time is uncertain */
    bool time_uncertain;
    int64_t items;
    int64_t items_total;
    int64_t bytes; /* as they were sent */
};

static inline int64_t stretch_first(const struct stretch *stretch)
{
    return stretch->first < 0 ? -1 - stretch->first : stretch->first;
}

/* The richest whole table for a build id; its source is 0 if there is none. */
struct table_summary {
    int source;
    uint64_t digest;
};

/* Each is as store.h describes it. `expect` may be NULL. */
struct backend {
    void (*close)(struct store *store);
    void (*begin_write)(struct store *store);
    void (*end_write)(struct store *store, bool commit);
    void (*expect)(struct store *store, const struct batch_header *header);
    int (*put)(struct store *store, const struct store_batch *batches, size_t count); /* or -EEXIST */
    void (*begin_read)(struct store *store);
    void (*end_read)(struct store *store);
    void (*runs)(struct store *store, const struct store_selection *selection, store_run_visitor *visit,
                 void *context);
    void (*batches)(struct store *store, const struct store_run *run, enum batch_class class,
                    const struct store_selection *selection, store_batch_visitor *visit, void *context);
    void (*batch)(struct store *store, const struct store_run *run, enum batch_class class, int64_t sequence,
                  store_batch_visitor *visit, void *context);
    struct store_extent (*profiles)(struct store *store, const struct store_selection *selection,
                                    struct store_cut cut, store_profile_visitor *visit, void *context);
    void (*spans)(struct store *store, const struct store_selection *selection, store_span_visitor *visit,
                  void *context);
    struct store_tally (*tally)(struct store *store, const struct store_run *run, enum batch_class class,
                                const struct store_selection *selection);
    int64_t (*items_between)(struct store *store, const struct store_run *run, enum batch_class class,
                             int64_t after, int64_t last);
    struct table_summary (*table)(struct store *store, WireBytes build_id);
    void (*table_chunks)(struct store *store, WireBytes build_id, store_batch_visitor *visit, void *context);
    int64_t (*bytes)(struct store *store);
    bool (*tidy)(struct store *store, const struct store_policy *policy, int64_t now_ns,
                 struct store_tidied *tidied);
};

int database_open(struct store **opened, const struct store_place *place, enum store_mode mode,
                  struct error *error);
int clickhouse_open(struct store **opened, const char *urls, enum store_mode mode, struct error *error);

/* For copying to ClickHouse, within a write: these add a row without asking whether it is there. */

struct sender {
    const char *device;
    WireBytes run;
    enum batch_class class;
    const json_t *description;
    int64_t received_ns;
    bool closed;
};

struct table_chunk {
    WireBytes build_id;
    int64_t first; /* the sequence number of its table's first chunk */
    int64_t position;
    int64_t source;
    uint64_t digest;
    int64_t symbols;
    int64_t expected; /* chunks in the table, or 0 if this one does not tell */
    WireBytes body;
};

void clickhouse_add(struct store *base, const struct sender *sender, const struct stretch *stretch,
                    WireBytes body);
void clickhouse_add_chunk(struct store *base, const struct sender *sender, const struct table_chunk *chunk);

void store_fail(struct store *store, const char *format, ...) PRINTF_LIKE(2);

/* Gives the failure that has stuck, as -EIO, and clears it. */
int store_result(struct store *store, struct error *error);

struct stretch stretch_of(const struct store_batch *batch);

static inline int64_t time_floor(int64_t time_ns, int64_t unit_ns)
{
    return unit_ns ? time_ns / unit_ns * unit_ns : 0;
}

/* Gives a batch, or the parts of a roll-up one by one. These three return false if the visitor has. */
bool visit_parts(WireBytes body, int64_t end_ns, bool time_uncertain, store_batch_visitor *visit,
                 void *context);

/* Gives the sum, and empties it. */
bool visit_merge(struct profile_merge *merge, const char *device, store_profile_visitor *visit,
                 void *context);

/* Sorts a buffer of struct store_span, of which only the times are set, and gives their union. */
bool visit_union(struct buffer *spans, int64_t grain_ns, const char *device, const char *event,
                 store_span_visitor *visit, void *context);
