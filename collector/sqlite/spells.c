#include "collector/sqlite/spells.h"

#include <gnutls/crypto.h>

/* Stores keep it, and a box must not be able to choose another description's. */
static uint64_t key_of(const char *description)
{
    uint64_t digest[4];
    gnutls_hash_fast(GNUTLS_DIG_SHA256, description, strlen(description), digest);
    return digest[0] | 1;
}

uint64_t spell_note(const struct forest *forest, const char *description, const struct stretch *stretch,
                    int64_t longest_span_ns)
{
    uint64_t key = key_of(description);
    bool is_measured = forest->class == BATCH_MEASUREMENTS;
    DATABASE_RUN(forest->store,
                 "INSERT INTO spells VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE SET"
                 " first_ns = min(first_ns, ?4), last_ns = max(last_ns, ?5), longest_span_ns = "
                 "max(longest_span_ns, ?6),"
                 " first_sequence = min(first_sequence, ?7), last_sequence = max(last_sequence, ?8)",
                 "iiiiiiiit", forest->run, (int64_t)key, (int64_t)stretch->time_uncertain, stretch->start_ns,
                 stretch->end_ns, longest_span_ns, is_measured ? stretch->first : INT64_MAX,
                 is_measured ? stretch->sequence : INT64_C(-1), description);
    return key;
}

void spell_note_hardware(struct database *store, int64_t run, const char *hardware)
{
    if (*hardware)
        DATABASE_RUN(store, "UPDATE runs SET hardware = ?1 WHERE id = ?2 AND hardware < ?1", "ti", hardware,
                     run);
}
