#include "agent/replay/table_run.h"

struct run_place table_run_enter(struct sealer *sealer, uint64_t key)
{
    struct run_place place;
    memcpy(place.run, sealer->header.run, sizeof(place.run));
    key = hash_bytes(key, PERFMOTE_VERSION, sizeof(PERFMOTE_VERSION));
    const uint64_t halves[] = {hash_bytes(key, place.run, sizeof(place.run)), key};
    memcpy(sealer->header.run, halves, sizeof(halves));
    return place;
}

void table_run_leave(struct sealer *sealer, struct run_place place)
{
    memcpy(sealer->header.run, place.run, sizeof(place.run));
    sealer->sequences[BATCH_SYMBOLS] = sealer->totals[BATCH_SYMBOLS] = 0;
    sealer->sequences[BATCH_PROGRAMS] = sealer->totals[BATCH_PROGRAMS] = 0;
}
