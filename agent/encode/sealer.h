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

/* Stands in for this machine's clocks while a capture is replayed. Times are the capture's own. */
struct capture_clock {
    int64_t first_ns;
    int64_t now_ns;
    int64_t last_ns; /* 0 if the capture does not say when it ends */
    bool dated;
    uint64_t wall_offset_ns; /* if it is: what to add for the time of day */
};

struct sealer {
    ProtobufCBuffer sink; /* first: protobuf-c hands this pointer back */
    struct batch_outlet outlet;
    struct batch_header header;
    uint64_t sequences[BATCH_CLASSES];
    uint64_t totals[BATCH_CLASSES];
    uint8_t boot_id[WIRE_BOOT_ID_BYTES];
    int64_t boot_epoch_ns;             /* see the wire's Clock */
    const struct capture_clock *clock; /* NULL on a box */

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

/* Draws the run's id. Returns a negative errno if the compressor does not fit its workspace. */
int sealer_start(struct sealer *sealer, const char *device, struct batch_outlet outlet);

/* The same for a capture, whose batches say nothing of this machine or this moment. */
int sealer_start_offline(struct sealer *sealer, const char *device, struct batch_outlet outlet,
                         const uint8_t run[BATCH_RUN_BYTES], const struct capture_clock *clock);

/* The monotonic clock, or how far a capture has come. */
int64_t sealer_now_ns(const struct sealer *sealer);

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
