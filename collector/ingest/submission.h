/* Batches that are stored together or not at all: one request's, or one from a file. They are checked and
 * summarised first, away from the one thread that writes. */
#pragma once

#include "collector/decode/unpack.h"
#include "collector/ingest/placement.h"
#include "collector/store/store.h"

/* A symbol table that a box could send. */
struct offer {
    size_t batch; /* its position in the submission */
    uint8_t source;
    uint8_t build_id_size;
    uint8_t build_id[WIRE_BUILD_ID_MAX];
};

/* Zero-initialised, it is empty. It points into the bytes that it was made from. */
struct submission {
    struct buffer batches; /* of struct store_batch */
    struct buffer offers;  /* of struct offer */
    size_t stored;         /* how many were new */
};

#define SUBMISSION_BATCHES_MAX 4096
#define SUBMISSION_BYTES_MAX (16 * MIB)
#define SUBMISSION_INFLATED_MAX (64 * MIB)

/* Takes one or more batches that stand back to back. Fails as unpack does. */
int submission_prepare(struct submission *submission, struct unpacker *unpacker, const uint8_t *bytes,
                       size_t size, const struct clock_reading *reading, struct error *error);

/* Gives all its batches the labels of a JSON object, whatever their boxes say. */
void submission_fix_labels(struct submission *submission, const char *labels);

/* Within a write, before any of its submissions is stored. See store_expect. */
void submission_announce(const struct submission *submission, struct store *store);

/* Within a write. Fails as store_put does, and then changes nothing. */
int submission_store(struct submission *submission, struct store *store, struct error *error);
void submission_free(struct submission *submission);
