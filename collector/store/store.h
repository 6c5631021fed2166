/* Where the collector keeps batches: in SQLite on this machine, or in a ClickHouse cluster. Nothing outside
 * store/, sqlite/ and clickhouse/ knows which.
 *
 * A batch is stored as it came, and names are looked up when a query is made. A store belongs to one thread;
 * any number may be open on one place, and readers do not block the writer. Its failures are -EIO. */
#pragma once

#include <jansson.h>

#include "collector/base/dictionary.h"
#include "collector/decode/box_account.h"
#include "common/batch.h"
#include "common/wire.h"

#define STORE_DAY_NS (86400 * NS_PER_S)
/* The device under which a collector keeps what its operators have done. Only a selection of that name has
 * it. */
#define STORE_TRAIL_DEVICE "[collector]"
/* A date that is further ahead of the collector's clock is not believed. */
#define STORE_FUTURE_NS (300 * NS_PER_S)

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
    uint64_t last_order;
    struct box_account box;   /* empty for a symbol batch */
    struct store_chunk chunk; /* for a symbol batch */
    struct buffer coverage;   /* as coverage_encode writes it */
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

/* Reading, which roster.h, scan.h and books.h do. Between these two calls, a folder's store is seen as it was
 * at one moment. A failure in between is kept for store_end_read to return. */

void store_begin_read(struct store *store);
int store_end_read(struct store *store, struct error *error);

/* From now on no roster has a batch that lacks any label of this JSON object. NULL lifts that. */
void store_confine(struct store *store, const char *labels);

/* A batch is in the range if any part of its span is. A roll-up whose batches are gone is in it, whole, if
 * the range touches the time from the end of its first to the end of its last. */
struct store_selection {
    const char *device; /* NULL for all */
    json_t *labels;     /* an object of those that a batch must have, or NULL */
    int64_t from_ns;
    int64_t to_ns;
    const struct dictionary *runs; /* the ids of the only runs to have, or NULL */
};

/* What it is given lasts until it returns. False stops the chunks. */
typedef bool store_chunk_visitor(void *context, WireBytes batch);

/* These speak of the richest whole table for a build id: its source or 0, a key of its content or 0, and
 * its chunks. */
int store_table_source(struct store *store, WireBytes build_id);
uint64_t store_table_key(struct store *store, WireBytes build_id);
void store_table_chunks(struct store *store, WireBytes build_id, store_chunk_visitor *visit, void *context);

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

struct erasure;

/* Outside any read or write. The second removes what deleted rows have left in the store's files. */
int store_erase(struct store *store, const struct erasure *erasure, struct error *error);
int store_scrub(struct store *store, struct error *error);

/* Copies what ClickHouse holds into a new store in a folder. */
int store_copy_from_clickhouse(struct store *store, struct store *target, struct error *error);

/* These take a folder's store, as it is at one moment, while others go on writing to it. */
int store_backup(struct store *store, const char *folder, struct error *error);
int store_copy_to_clickhouse(struct store *store, struct store *target, int64_t *batches,
                             struct error *error);
