/* The parts of a keeper's work in ClickHouse, which tidy.c puts in order. Any number of keepers may do it at
 * once. */
#pragma once

#include "collector/clickhouse/client.h"

/* Pins the store to each in turn. Do not leave it early. */
#define FOR_EACH_SERVER(store)                                                                               \
    for ((store)->current = 0;                                                                               \
         ((store)->pinned = (store)->current < (store)->server_count) || ((store)->current = 0);             \
         (store)->current++)

/* The even batches of one run that end within some hours of a day. */
struct roll_chore {
    size_t server;
    uint32_t name; /* in the round's: the run's id, and then its host */
    int64_t from_ns;
    int64_t to_ns;
    bool is_rescue; /* of a day that is thinned */
};

/* Adds to the round's chores: the hours that have batches and have been quiet since a time; all runs of a
 * day. */
void clickhouse_plan_rolling(struct clickhouse *store, int64_t settled_ns);
void clickhouse_plan_rescue(struct clickhouse *store, int64_t day);

/* Does a few of the round's chores, and returns how many roll-ups it has made. */
int64_t clickhouse_roll(struct clickhouse *store, int64_t now_ns);

/* The days that have even batches of measurements, oldest first. */
struct detailed_day {
    int64_t day;
    int64_t rolled_ns;  /* when its first roll-up was made, or INT64_MAX */
    int64_t thinned_ns; /* since when it is, or 0 */
};
struct buffer clickhouse_detailed_days(struct clickhouse *store);

/* Says that a day's detail is to go. */
void clickhouse_thin(struct clickhouse *store, int64_t day, int64_t now_ns);

/* These return whether all of it has gone. The first takes measurements before one day and all else before
 * the other, and adds to a count for each of the two. */
bool clickhouse_expire(struct clickhouse *store, int64_t day, int64_t audit_day, int64_t counts[2]);
bool clickhouse_drop_detail(struct clickhouse *store, int64_t day);
