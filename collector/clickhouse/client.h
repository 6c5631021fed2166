/* The connection behind a store in ClickHouse, for the other files in clickhouse/. It speaks HTTP, and rows
 * travel as RowBinary. The SQL is what both 18.16 and current versions take. */
#pragma once

#include <curl/curl.h>

#include "collector/decode/unpack.h"
#include "collector/store/backend.h"
#include "common/cursor.h"

enum {
    CLICKHOUSE_SERVERS_MAX = 256,
    /* `day` is 16 bits of days since 1970, of which old servers take those up to 2105. */
    CLICKHOUSE_DAY_MAX = 49000,
};

#define CLICKHOUSE_HOUR_NS (3600 * NS_PER_S)

/* Both tables of the current server, in the columns that they share. */
#define CLICKHOUSE_ALL_ROWS "merge('#', '^(batches|hours)_local$')"

/* Of a row of `batches` or `hours`. */
#define CLICKHOUSE_SPELL_KEY "if(description = '', toUInt64(0), bitOr(sipHash64(description), 1))"

struct clickhouse_server {
    char *url;  /* up to its parameters */
    char *name; /* without the password */
};

/* What a write has gathered. */
struct clickhouse_write {
    struct dictionary known;       /* batches that have been asked about, or added */
    size_t looked_up;              /* how many of them */
    struct dictionary stretches;   /* for each of their sequences, a buffer of first and last numbers */
    struct dictionary days;        /* and whether a row of each is even */
    struct dictionary rolled_runs; /* whose roll-ups are among the stretches */
    struct buffer words;
    struct buffer chunks;
    struct buffer batches;
};

/* What the keeper has set out to do, and does a little of at a time. */
struct clickhouse_round {
    int64_t begun_ns;
    bool is_open;
    bool is_called_for;      /* the last has left work for another */
    struct buffer chores;    /* of struct roll_chore */
    size_t done;             /* of those */
    struct dictionary names; /* of their runs */
    struct buffer closing;   /* the days, as int64_t, whose even batches go once the chores are done */
};

struct clickhouse {
    struct store base;
    CURL *curl;
    struct clickhouse_server servers[CLICKHOUSE_SERVERS_MAX];
    size_t server_count;
    size_t current;
    bool pinned; /* to the current server; otherwise the next is tried if it cannot be reached */
    char database[65];
    bool clustered;

    struct clickhouse_write write;
    struct dictionary sent_words; /* the day and the id */
    int64_t words_since_ns;
    int64_t tidied_ns;
    struct clickhouse_round round;
    bool thinned[UINT16_MAX + 1]; /* by day */
    bool knows_thinned;
};

static inline struct clickhouse *clickhouse_of(struct store *store)
{
    return (struct clickhouse *)store;
}

static inline int64_t clickhouse_day(int64_t time_ns)
{
    return LESSER(GREATER(time_ns / STORE_DAY_NS, 0), CLICKHOUSE_DAY_MAX);
}

int clickhouse_connect(struct clickhouse *store, const char *urls, struct error *error);
void clickhouse_disconnect(struct clickhouse *store);

/* Appends SQL. ?i takes an int64_t, ?u a uint64_t, ?t text, ?b WireBytes and ?s more SQL. A table's name that
 * ends in @ is the whole cluster's, and # is the database. */
void clickhouse_print(const struct clickhouse *store, struct buffer *sql, const char *format, ...);

/* Runs SQL that is written in the same way, and gives a cursor over the rows, which are kept in `answer`.
 * That may be NULL. */
struct cursor clickhouse_query(struct clickhouse *store, struct buffer *answer, const char *format, ...);

/* Sends rows, if there are any, and empties the buffer. They are on every shard when it returns. */
void clickhouse_insert(struct clickhouse *store, const char *table, struct buffer *rows);

/* The same, into a table of the current server. The text may go on to name columns. */
void clickhouse_insert_here(struct clickhouse *store, const char *table_and_columns, struct buffer *rows);

/* Whether there is another row. An answer that ended within the last one fails the store. */
bool clickhouse_more(struct clickhouse *store, const struct cursor *rows);

uint64_t row_length(struct cursor *rows); /* of an array or a string */
WireBytes row_bytes(struct cursor *rows);
const char *row_text(struct cursor *rows, struct buffer *text);

static inline int64_t row_number(struct cursor *rows)
{
    return (int64_t)cursor_u64(rows);
}

void row_put_length(struct buffer *rows, uint64_t length);
void row_put_bytes(struct buffer *rows, WireBytes bytes);
#define ROW_PUT(rows, type, value) buffer_append(rows, &(type){(type)(value)}, sizeof(type))

/* Appends the conditions that a range puts on `batches`. */
void clickhouse_print_range(const struct clickhouse *store, struct buffer *sql, int64_t from_ns,
                            int64_t to_ns);

/* Some runs, as SQL: a condition on `batches`, and a row's position among them, from 1. Zero-initialised, it
 * is empty. */
struct run_list {
    struct buffer keys;
    struct buffer names;
    struct buffer positions;
    size_t count;
    struct buffer condition;
    struct buffer position;
};

void run_list_add(const struct clickhouse *store, struct run_list *list, const struct run *run);
const char *run_list_condition(struct run_list *list);
const char *run_list_position(struct run_list *list);
void run_list_free(struct run_list *list);

/* Appends a number to what will stand between an array's brackets. */
void clickhouse_print_item(struct buffer *items, int64_t number);

/* Appends the sample columns of a row of `batches`, and to the write the words that they refer to. */
void clickhouse_put_samples(struct clickhouse *store, const struct sender *sender,
                            const struct stretch *stretch, WireBytes body, int64_t day);

/* Reads the columns of `chunks` from `first` on. */
struct table_chunk clickhouse_read_chunk(struct cursor *rows, WireBytes build_id);

/* The days are read once after each call of the second. */
bool clickhouse_is_thinned(struct clickhouse *store, int64_t day);
void clickhouse_forget_thinned(struct store *base);

/* These speak of the current server, to which the store is pinned. */

/* For the rows of `batches` that meet a condition, and are about to go. */
void clickhouse_leave_marks(struct clickhouse *store, const char *goes);

/* Whether it is still deleting rows of a table in the background. */
bool clickhouse_is_mutating(struct clickhouse *store, const char *table);

/* The members of struct backend. */
#define CLICKHOUSE_PROVIDES(name) __typeof__(*((struct backend *)0)->name) clickhouse_##name
CLICKHOUSE_PROVIDES(end_write);
CLICKHOUSE_PROVIDES(expect);
CLICKHOUSE_PROVIDES(put);
CLICKHOUSE_PROVIDES(boxes);
CLICKHOUSE_PROVIDES(spells);
CLICKHOUSE_PROVIDES(rows);
CLICKHOUSE_PROVIDES(bodies);
CLICKHOUSE_PROVIDES(totals);
CLICKHOUSE_PROVIDES(sums);
CLICKHOUSE_PROVIDES(table);
CLICKHOUSE_PROVIDES(table_chunks);
CLICKHOUSE_PROVIDES(erase);
CLICKHOUSE_PROVIDES(tidy);
