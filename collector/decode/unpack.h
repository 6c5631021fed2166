/* Opens a batch: inflates it, decodes it, and checks that it is consistent, so that whoever reads the result
 * can follow its indexes without checking them again. */
#pragma once

#include "collector/base/buffer.h"
#include "common/arena.h"
#include "common/batch.h"
#include "common/wire.h"

/* The size of the block into which an ordinary batch is decoded. */
#define UNPACKER_BYTES_LEAST (2 * MIB)

/* Zero-initialised, it is ready. One thread uses it at a time. */
struct unpacker {
    struct ZSTD_DCtx_s *inflater;
    struct buffer inflated;
    struct arena arena;
};

/* Valid until the unpacker's next use. */
struct unpacked {
    struct batch_header header;
    const WireBatch *body;
};

/* The batch starts the bytes; more may follow it. Fails as batch_check does. */
typedef int batch_opener(struct unpacker *unpacker, const uint8_t *bytes, size_t size, struct unpacked *batch,
                         struct error *error);
batch_opener unpack;
batch_opener unpack_without_profile; /* which is far quicker */

void unpacker_free(struct unpacker *unpacker);
