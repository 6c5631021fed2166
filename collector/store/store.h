/* Where the collector keeps batches: in SQLite on this machine, or in a ClickHouse cluster. Nothing outside
 * store/, sqlite/ and clickhouse/ knows which.
 *
 * A batch is stored as it came, and names are looked up when a query is made. A store belongs to one thread;
 * any number may be open on one place, and readers do not block the writer. Its failures are -EIO. */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "collector/base/buffer.h"
#include "common/batch.h"
#include "common/wire.h"

#define STORE_DAY_NS (86400 * NS_PER_S)

struct store;

/* A folder, or ClickHouse. */
struct store_place {
    const char *folder;
    const char *clickhouse; /* URLs, with commas between them */
};

enum store_mode {
    STORE_READ,
    STORE_WRITE,     /* makes the folder and the database if need be */
    STORE_TIDY,      /* for store_tidy, whose work need not outlast a power cut */
    STORE_TEMPORARY, /* has no place, and vanishes when it is closed */
};

int store_open(struct store **store, const struct store_place *place, enum store_mode mode,
               struct error *error);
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
    struct buffer event;      /* that drove its samples, as text; empty if it has no profile */
    struct buffer uses;       /* a store_use_key for each table that it refers to */
};

uint64_t store_use_key(WireBytes build_id);

/* store_end_write takes the result so far. If that is 0 it commits, and what was put is durable once it has
 * returned 0; otherwise it undoes the write and returns that result. */
int store_begin_write(struct store *store, struct error *error);
int store_end_write(struct store *store, int result, struct error *error);

/* Says that this batch may be put in this write, so that a distant store can look for many at once. */
void store_expect(struct store *store, const struct batch_header *header);

/* Puts all of them or none, and returns how many were new. -EEXIST if a different batch has
 * one's identity. */
int store_put(struct store *store, const struct store_batch *batches, size_t count, struct error *error);

/* Reading. Between these two calls, a folder's store is seen as it was at one moment. A failure in between is
 * kept for store_end_read to return. */

void store_begin_read(struct store *store);
int store_end_read(struct store *store, struct error *error);

/* A batch is in the range if any part of its span is. A roll-up whose batches are gone is in it, whole, if
 * the range touches the time from the end of its first to the end of its last. */
struct store_selection {
    const char *device; /* NULL for all */
    json_t *labels;     /* an object of those that a run must have, or NULL */
    int64_t from_ns;
    int64_t to_ns;
    int64_t
        grain_ns; /* store_batches may give roll-ups whose length divides this; with 0, the finest there is */
};

struct store_run {
    int64_t id;
    uint8_t uid[BATCH_RUN_BYTES];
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
/* Gives something that has the running totals of a measurement batch which store_tally has named. */
void store_batch(struct store *store, const struct store_run *run, enum batch_class class, int64_t sequence,
                 store_batch_visitor *visit, void *context);

/* A sum of the samples of any number of runs, or a part of one. Frames have no names yet. */
struct stored_profile {
    const WireProfile *wire;
    const char *device; /* NULL unless the sum is cut by device */
    int64_t time_ns;    /* when its batches ended, rounded down to the step; 0 without one */
};

/* Zero-initialised, it is one sum of whole stacks. */
struct store_cut {
    int64_t step_ns; /* the samples of each step stay apart */
    bool by_device;
    bool no_user_stacks;
};

/* What store_profiles has read. */
struct store_extent {
    int64_t start_ns; /* INT64_MAX if nothing */
    int64_t end_ns;
    int64_t grain_ns; /* the length of the longest roll-up that stood in for batches that are gone, or 0 */
};

typedef bool store_profile_visitor(void *context, const struct stored_profile *profile);

struct store_extent store_profiles(struct store *store, const struct store_selection *selection,
                                   struct store_cut cut, store_profile_visitor *visit, void *context);

/* Time in which a run sampled on an event. Like the samples, it is not clipped to the range. */
struct store_span {
    const char *device;
    const char *event;
    int64_t start_ns;
    int64_t end_ns;
};

typedef bool store_span_visitor(void *context, const struct store_span *span);

/* By device. Those of one run and event do not overlap, and the batches of each end within one multiple of
 * the selection's grain, if it has one. It opens no batch. */
void store_spans(struct store *store, const struct store_selection *selection, store_span_visitor *visit,
                 void *context);

/* What is stored of one sequence, from the first batch in the range to the last. */
struct store_tally {
    int64_t batches;
    int64_t items;
    int64_t bytes;
    int64_t last;     /* sequence number; without batches, the last that has expired, or -1 */
    int64_t previous; /* that of the batch before the range, stored or expired, or -1 */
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

/* Upkeep. */

/* The room that the data takes, or -1 if that is not this machine's. */
int64_t store_bytes(struct store *store);

/* A retention or a cap of 0 is none. */
struct store_policy {
    int64_t retention_ns;
    int64_t audit_retention_ns;
    int64_t detail_ns; /* for how long batches are kept beside their roll-up */
    int64_t settle_ns; /* for how long a roll-up waits for stragglers */
    uint64_t max_bytes;
};

struct store_tidied {
    int64_t rollups;
    int64_t thinned; /* roll-ups that have lost their detail */
    int64_t expired; /* batches */
    int64_t evicted; /* batches of measurements that the cap has cost */
    int64_t audit_evicted;
    int64_t tables;
};

/* Does a little of what the policy asks, and adds that to `tidied`. Returns 1 if there is more to do now. */
int store_tidy(struct store *store, const struct store_policy *policy, int64_t now_ns,
               struct store_tidied *tidied, struct error *error);

/* These take a folder's store, as it is at one moment, while others go on writing to it. */
int store_backup(struct store *store, const char *folder, struct error *error);
int store_copy_to_clickhouse(struct store *store, struct store *target, int64_t *batches,
                             struct error *error);
