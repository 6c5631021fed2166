/* Writes the running totals that each measurement batch carries. */
#pragma once

#include "agent/pipeline/aggregate/books.h"
#include "agent/pipeline/aggregate/stream.h"
#include "agent/pipeline/encode/sealer.h"

struct batch_totals {
    const struct books *books;
    const struct sample_stream *streams;
    uint32_t stream_count;  /* 0 if they are not to be listed */
    const uint64_t *sealed; /* of each, before this batch */
    uint16_t stream;        /* of this batch's samples */
    uint32_t samples;
};

void totals_append(struct sealer *sealer, const struct batch_totals *totals);
