/* Builds one batch at a time: packs messages, compresses them as they come, and puts the header in front.
 * A message is only its fields back to back, so the whole body never has to exist uncompressed. */
#pragma once

#include "common/arena.h"
#include "common/batch.h"
#include "common/wire.h"

struct batch_outlet {
    void (*send)(void *context, const struct batch_header *header, const uint8_t *batch);
    void *context;
};

/* Whose batches they are, and who dates them. */
struct run_origin {
    uint8_t run[BATCH_RUN_BYTES];
    uint8_t boot_id[WIRE_BOOT_ID_BYTES];
    /* Fills in a batch's times. It comes with its span. */
    void (*date)(const void *context, const struct batch_header *header, int64_t end_ns, WireClock *clock);
    const void *context;
};

struct sealer {
    ProtobufCBuffer sink; /* first: protobuf-c hands this pointer back */
    struct batch_outlet outlet;
    struct batch_header header;
    uint64_t sequences[BATCH_CLASSES];
    uint64_t totals[BATCH_CLASSES];
    struct run_origin origin;
    int64_t boot_epoch_ns; /* see the wire's Clock */

    void *workspace;
    struct ZSTD_CCtx_s *compressor;
    uint8_t *batch;
    size_t capacity;
    size_t used;
    size_t block_start; /* inflated bytes before the current block */
    bool overflowed;
    size_t staged;
    uint8_t stage[1024]; /* protobuf-c writes a number at a time, which is slow to hand to zstd */
};

void sealer_init(struct sealer *sealer, struct arena *arena, size_t batch_bytes);

/* For a new run on this box. */
struct run_origin sealer_draw_origin(void);

/* Fails if the compressor does not fit its workspace. */
int sealer_start(struct sealer *sealer, const char *device, struct run_origin origin,
                 struct batch_outlet outlet, struct error *error);

/* Begins a batch, with its clock. Its content is from start_ns to end_ns on the monotonic clock. */
void sealer_begin(struct sealer *sealer, enum batch_class class, int64_t start_ns, int64_t end_ns);

/* Takes a Batch with some of its fields set, or a part of the field that is open. */
void sealer_append(struct sealer *sealer, const ProtobufCMessage *part);

/* Opens a field of Batch that is a message of `size` bytes. Its parts are to be appended next. */
void sealer_open_field(struct sealer *sealer, const char *name, size_t size);

/* Says that bytes of another kind follow, which zstd should code with tables of their own. */
void sealer_break(struct sealer *sealer);

/* Seals the batch and sends it to the outlet. If it did not fit, returns false and counts nothing. */
bool sealer_finish(struct sealer *sealer, uint32_t items, uint16_t flags, uint64_t table_key);
