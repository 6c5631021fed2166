/* The encode stage: a sink that turns measurements, the books and audit events into sealed batches. */
#pragma once

#include "agent/config/settings.h"
#include "agent/pipeline/encode/column_writer.h"
#include "agent/pipeline/sink.h"

/* What each batch says about the box. */
struct device_facts {
    const char *arch;
    const char *kernel;
    bool name_chosen;
    struct box_identity identity;
    const struct labels *labels;
};

struct encoder {
    struct sink sink; /* first. Its owner adds the functions that are not about measurements */
    struct sealer sealer;
    struct profile_columns columns;
    struct device_facts device; /* the owner sets it */
    const struct books *books;
    const struct profile *profile;
    uint64_t sealed[WIRE_STREAMS_MAX]; /* samples of each stream, if they are listed */
    bool in_incident;                  /* the batch in hand is */
    size_t room;                       /* for more readings in the open batch; 0 if none is open */
};

/* A profile takes one batch for each stream, or several if what it has does not fit one. */
void encoder_init(struct encoder *encoder, struct arena *arena, const struct profile *profile,
                  const struct books *books, size_t batch_bytes);

/* Opens a measurement batch that is to hold that many samples of a stream, with the device and its totals. */
void encoder_begin_measurements(struct encoder *encoder, uint16_t stream, uint32_t samples,
                                struct time_span span);

/* The batch that says that the run ended cleanly, with its last totals. */
void encoder_seal_closing(struct encoder *encoder, int64_t end_ns);
