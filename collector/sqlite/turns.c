/* Begins and ends writes, which take turns. */
#include "collector/sqlite/database.h"

void database_begin_write(struct store *base)
{
    struct database *store = database_of(base);
    store->has_turn = store->turn && pthread_mutex_lock(store->turn) == 0;
    DATABASE_RUN(store, "BEGIN IMMEDIATE", "");
}

void database_end_write(struct store *base, bool commit)
{
    struct database *store = database_of(base);
    if (commit)
        DATABASE_RUN(store, "COMMIT", "");
    if (!sqlite3_get_autocommit(store->db))
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    if (store->has_turn)
        pthread_mutex_unlock(store->turn);
    store->has_turn = false;
    dictionary_free(&store->noted_uses);
}
