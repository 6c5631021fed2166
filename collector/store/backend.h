/* What a kind of store provides, and what the kinds share. A kind only finds and keeps rows: what they mean
 * is decided once, above it.
 *
 * In a store the first failure sticks, and later statements do nothing, so a sequence of them is checked
 * once. */
#pragma once

#include "collector/decode/unpack.h"
#include "collector/model/profile_merge.h"
#include "collector/store/roster.h"

#define STORE_DIGEST_MASK (UINT64_MAX >> 2) /* SQLite's sums must not overflow */
/* Past this, the sum of a query's profiles is handed over and another begun. */
#define STORE_MERGE_BYTES_MAX (64 * MIB)
#define STORE_SALVAGE_REMEDY                                                                                 \
    "`perfmote-collector salvage --data DIR NEW_DIR` keeps all that can still be read"

struct store {
    const struct backend *backend;
    bool failed;
    struct error error;
    const char *damage_remedy;
    struct unpacker unpacker;
    const char *confinement;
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

/* Whose a row is. */
struct sender {
    const char *host;
    WireBytes run;
    enum batch_class class;
    const char *hardware;
    const char *description; /* or NULL */
    int64_t received_ns;
    bool closed;
};

/* The batches of a run that have one description, and are alike in being of a certain time or not. */
struct found_spell {
    struct sender sender; /* with what holds for the whole run, but for the description */
    int64_t run_id;
    struct spell spell;
};

/* A time in one run. */
struct window {
    const struct run *run;
    int64_t from_ns;
    int64_t to_ns;
};

/* How coarse the rows may be. A roll-up stands in for its batches only if its length divides the grain, and
 * the range holds all of them or none, and no cut lies within it. */
struct reach {
    enum batch_class class;
    bool with_marks;
    int64_t grain_ns; /* 0 for the finest there is */
    int64_t from_ns;
    int64_t to_ns;
    int64_t cuts[4]; /* 0 for none */
};

struct row {
    const struct run *run;
    struct stretch stretch;
    uint64_t spell_key; /* 0 for a row that has no description */
    int64_t grain_ns;   /* the length of a roll-up whose batches are gone, or 0 */
    int64_t place;      /* for the kind that gave it */
    bool is_summable;   /* by the store itself, in `sums` */
};

/* The rows of one run, from one sequence number to another, that are in a selection's range. */
struct row_range {
    const struct run *run;
    int64_t first;
    int64_t last;
    int64_t least_place;
};

/* The richest whole table for a build id; its source is 0 if there is none. */
struct table_summary {
    int source;
    uint64_t digest;
};

struct scan;

/* What visitors are given lasts until they return. They may call the store. */
typedef void box_visitor(void *context, const char *host, const char *hardware);
typedef void spell_visitor(void *context, const struct found_spell *found);
typedef void row_visitor(void *context, const struct row *row, WireBytes coverage);
typedef void body_visitor(void *context, const struct row *row, WireBytes body);

/* Those without a comment are as store.h describes them. */
struct backend {
    void (*close)(struct store *store);
    void (*begin_write)(struct store *store);
    void (*end_write)(struct store *store, bool commit);
    void (*expect)(struct store *store, const struct batch_header *header);           /* may be NULL */
    int (*put)(struct store *store, const struct store_batch *batches, size_t count); /* or -EEXIST */
    void (*begin_read)(struct store *store);
    void (*end_read)(struct store *store);
    /* Each pair once. With a NULL host, of all. */
    void (*boxes)(struct store *store, const char *host, box_visitor *visit, void *context);
    /* Run by run, all those of each run that has a batch which ends at or after the time. */
    void (*spells)(struct store *store, const char *host, int64_t from_ns, spell_visitor *visit,
                   void *context);
    /* Window by window, and then by sequence: all that touch them, and perhaps more. */
    void (*rows)(struct store *store, const struct window *windows, size_t count, const struct reach *reach,
                 row_visitor *visit, void *context);
    /* In the order of the rows. A body that is not there is empty. */
    void (*bodies)(struct store *store, enum batch_class class, const struct row *rows, size_t count,
                   body_visitor *visit, void *context);
    /* The same, but of a roll-up it need give only the first part, which has the running totals. */
    void (*totals)(struct store *store, enum batch_class class, const struct row *rows, size_t count,
                   body_visitor *visit, void *context);
    /* Gives a scan the profiles of rows that are summable. */
    void (*sums)(struct store *store, const struct row_range *ranges, size_t count,
                 const struct store_selection *selection, const struct scan *scan);
    struct table_summary (*table)(struct store *store, WireBytes build_id);
    void (*table_chunks)(struct store *store, WireBytes build_id, store_chunk_visitor *visit, void *context);
    int64_t (*bytes)(struct store *store);
    void (*erase)(struct store *store, const struct erasure *erasure);
    void (*scrub)(struct store *store); /* may be NULL */
    bool (*tidy)(struct store *store, const struct store_policy *policy, int64_t now_ns,
                 struct store_tidied *tidied);
};

int database_open(struct store **opened, const struct store_place *place, enum store_mode mode,
                  struct error *error);
int clickhouse_open(struct store **opened, const char *urls, enum store_mode mode, struct error *error);

/* For copying from one kind to the other, within a write: these add a row without asking whether it is there.
 */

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
                    WireBytes coverage, WireBytes body);
void clickhouse_add_chunk(struct store *base, const struct sender *sender, const struct table_chunk *chunk);

void database_add(struct store *base, const struct sender *sender, const struct stretch *stretch,
                  WireBytes coverage, WireBytes body);
/* The table is taken to be in use until that time. */
void database_add_chunk(struct store *base, const struct sender *sender, const struct table_chunk *chunk,
                        int64_t used_ns);
/* A batch's chunk of a table. */
struct table_chunk table_chunk_of(const struct store_batch *batch);

void store_fail(struct store *store, const char *format, ...) PRINTF_LIKE(2);

/* Says whose data it is, and of when, in place of any failure so far. */
void store_fail_damaged(struct store *store, const char *device, struct extent time, const char *cause);

/* Gives the failure that has stuck, as -EIO, and clears it. */
int store_result(struct store *store, struct error *error);

struct stretch stretch_of(const struct store_batch *batch);

/* `host` is the header's name as text. */
struct sender sender_of(const struct store_batch *batch, const char *host);

/* Opens the batch that a body starts with, and takes it off the body: a roll-up has several. What it gives
 * lasts until the next call. NULL if it is damaged or missing, and the store has then failed. */
const WireBatch *store_unpack(struct store *store, const char *device, const struct stretch *stretch,
                              WireBytes *body, batch_opener *open);

/* These stop at the ends of time. */
static inline int64_t time_before(int64_t time_ns, int64_t span_ns)
{
    return time_ns < INT64_MIN + span_ns ? INT64_MIN : time_ns - span_ns;
}

static inline int64_t time_after(int64_t time_ns, int64_t span_ns)
{
    return time_ns > INT64_MAX - span_ns ? INT64_MAX : time_ns + span_ns;
}

/* Whether a roll-up of that length may stand in for its batches. */
bool reach_admits(const struct reach *reach, const struct stretch *stretch, int64_t length_ns);

/* Whether `next` may follow `last` within a roll-up of that length. */
bool stretch_continues(const struct stretch *last, const struct stretch *next, int64_t length_ns);

/* Adds the next to a roll-up, whose `opens_ns` is the first end that it holds. */
void stretch_extend(struct stretch *sum, const struct stretch *next);

/* Rows for a roster's selection, at that grain. */
struct reach roster_reach(const struct roster *roster, enum batch_class class, int64_t grain_ns);

bool roster_selects(const struct roster *roster, const struct row *row);

/* Gives the sum to the scan, and empties it. */
void scan_give_sum(const struct scan *scan, struct profile_merge *merge, uint32_t device);
