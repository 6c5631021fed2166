/* Sums consecutive measurement batches of one run. The result is batches too, back to back, so whatever reads
 * a batch reads a roll-up. The first holds nothing but the running totals of the last that was summed. */
#pragma once

#include "collector/decode/unpack.h"
#include "collector/model/point_sums.h"

struct rollup {
    struct unpacker unpacker;
    struct ZSTD_CCtx_s *deflater;
    struct profile_merge profiles;
    struct messages groups;
    struct messages readings; /* without their counts */
    struct buffer reading_sums;
    struct point_sums points;
    uint64_t stream_samples[WIRE_STREAMS_MAX];
    struct batch_header header; /* of the last batch */
    struct buffer totals;       /* its health, encoded */
    struct buffer gauge;        /* the last such profile, encoded */
    uint64_t counter_interval;
    int64_t span_ns;
    struct buffer encoded;
    struct buffer parts;
};

void rollup_init(struct rollup *rollup);
void rollup_free(struct rollup *rollup);

void rollup_begin(struct rollup *rollup, int64_t span_ns);

/* Takes a batch or a roll-up, in the order of the sequence. Fails as unpack does. */
int rollup_add(struct rollup *rollup, const uint8_t *bytes, size_t size, struct error *error);

/* Appends the roll-up. Fails if it could not be read back. */
int rollup_finish(struct rollup *rollup, struct buffer *out, struct error *error);

/* Appends a roll-up that has only the totals of this batch or roll-up. */
int rollup_totals(struct rollup *rollup, const uint8_t *bytes, size_t size, struct buffer *out,
                  struct error *error);
