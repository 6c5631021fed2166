/* Where the collector keeps batches. Nothing outside store/ knows that it is SQLite.
 *
 * A batch is stored as it came, compressed, beside one small index row, so ingest costs the same however many
 * stacks a batch has, and names are looked up when a query is made. A store belongs to one thread; any number
 * may be open on one folder, and readers do not block the writer. Failures of the disk are -EIO. */
#pragma once

#include <jansson.h>

#include "common/batch.h"
#include "common/wire.h"

struct store;

enum store_mode {
    STORE_READ,
    STORE_WRITE,     /* makes the folder and the database if need be */
    STORE_TEMPORARY, /* has no folder, and vanishes when it is closed */
};

int store_open(struct store **store, const char *folder, enum store_mode mode, struct error *error);
void store_close(struct store *store);

/* Writing. */

struct store_chunk {
    uint8_t build_id[WIRE_BUILD_ID_MAX];
    size_t build_id_size;
    int source;
    uint32_t index;
    uint64_t digest; /* a table's is the sum of its chunks' */
};

struct store_batch {
    struct batch_header header;
    const uint8_t *bytes;
    int64_t start_ns;
    int64_t end_ns;
    int64_t received_ns; /* 0 unless it came from a running agent */
    bool time_uncertain;
    json_t *description;      /* of the device; NULL for a symbol batch */
    struct store_chunk chunk; /* for a symbol batch */
};

/* store_end_write takes the result so far. If that is 0 it commits, and what was put is durable once it has
 * returned 0; otherwise it undoes the write and returns that result. */
int store_begin_write(struct store *store, struct error *error);
int store_end_write(struct store *store, int result, struct error *error);

/* Puts all of them or none, and returns how many were new. -EEXIST if a different batch has one's identity.
 */
int store_put(struct store *store, const struct store_batch *batches, size_t count, struct error *error);

/* Reading. Between these two calls the store is seen as it was at one moment. A failure in between is kept
 * for store_end_read to return. */

void store_begin_read(struct store *store);
int store_end_read(struct store *store, struct error *error);

/* A batch is in the range if any part of its span is. */
struct store_selection {
    const char *device; /* NULL for all */
    json_t *labels;     /* an object of those that a run must have, or NULL */
    int64_t from_ns;
    int64_t to_ns;
};

struct store_run {
    int64_t id;
    const char *device;
    const char *description; /* JSON */
    int64_t first_ns;
    int64_t last_ns;
    int64_t longest_span_ns;
    int64_t received_ns;
    bool closed;
    bool superseded; /* a later run of the device began after this one's last batch */
    bool time_uncertain;
};

struct stored_batch {
    const uint8_t *bytes;
    size_t size;
    int64_t end_ns;
    bool time_uncertain;
};

/* Visitors return false to stop. What they are given lasts until they return. */
typedef bool store_run_visitor(void *context, const struct store_run *run);
typedef bool store_batch_visitor(void *context, const struct stored_batch *batch);

/* By device, and then oldest first. */
void store_runs(struct store *store, const struct store_selection *selection, store_run_visitor *visit,
                void *context);
void store_batches(struct store *store, const struct store_run *run, enum batch_class class,
                   const struct store_selection *selection, store_batch_visitor *visit, void *context);
void store_batch(struct store *store, const struct store_run *run, enum batch_class class, int64_t sequence,
                 store_batch_visitor *visit, void *context);

/* What is stored of one sequence, from the first batch in the range to the last. */
struct store_tally {
    int64_t batches;
    int64_t items;
    int64_t bytes;
    int64_t last;     /* sequence number */
    int64_t previous; /* that of the stored batch before the range, or -1 */
};

struct store_tally store_tally(struct store *store, const struct store_run *run, enum batch_class class,
                               const struct store_selection *selection);

/* How many are stored of the items that a sequence numbered from `after` + 1 to `last`. */
int64_t store_items_between(struct store *store, const struct store_run *run, enum batch_class class,
                            int64_t after, int64_t last);

/* These speak of the richest whole table for a build id: its source or 0, a key of its content or 0, and
 * its chunks. */
int store_table_source(struct store *store, WireBytes build_id);
uint64_t store_table_key(struct store *store, WireBytes build_id);
void store_table_chunks(struct store *store, WireBytes build_id, store_batch_visitor *visit, void *context);
