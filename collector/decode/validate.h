/* The rules that a decoded batch must keep beyond those that protobuf can express. */
#pragma once

#include "common/batch.h"
#include "common/wire.h"

enum {
    TEXT_MAX = 4096,
    NAME_MAX_BYTES = 255,
};

/* What is wrong, in words, or NULL. */
const char *validate_batch(const struct batch_header *header, const WireBatch *body);
