/* The ways to delete from a folder's store, each in writes that are short enough for ingest to wait for. */
#pragma once

#include "collector/sqlite/database.h"

/* A BPF program's table may come this long before the event that refers to it. */
#define TABLE_LEAD_NS (3600 * NS_PER_S)

struct tidying {
    struct database *store;
    const struct store_policy *policy;
    int64_t now_ns;
    struct store_tidied *tidied;
    bool for_cap; /* chores stop once the store is within it */
};

/* A chore does its oldest piece of work from before a time, and returns what that cost in rows, or 0. */
typedef int64_t chore(const struct tidying *tidying, int64_t before_ns, int64_t *count);

/* Does one write's worth of a chore, and returns whether it found work. `count` may be NULL. */
bool chore_work(const struct tidying *tidying, chore *work, int64_t before_ns, int64_t *count);

chore chore_thin;
chore chore_expire_measurements;
chore chore_expire_symbol_batches; /* which only tell that a chunk came; its table is apart */
chore chore_expire_audit;
chore chore_drop_unfinished_tables;
chore chore_drop_unused_tables;
chore chore_drop_empty_runs;

/* Gives some free pages back to the disk, if that is called for, and returns whether it was. */
bool chore_shrink(const struct tidying *tidying);

/* The date of a class's oldest root, or INT64_MAX. */
int64_t tidying_oldest_ns(const struct tidying *tidying, enum batch_class class);

bool tidying_is_over_cap(const struct tidying *tidying);
