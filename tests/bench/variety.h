/* Makes many different profiles out of a few real ones. */
#pragma once

#include "collector/base/buffer.h"
#include "common/batch.h"

/* A compressed piece of a batch's body, which has a profile and nothing else. */
struct variant {
    struct buffer deflated;
    uint32_t inflated_bytes;
    uint32_t samples;
    uint32_t rows;
};

/* Appends `count` of struct variant, or none if the file has no samples. Each draws as many samples as a real
 * batch has, at random, from all of the file's; one in 20 then has its leaf moved by up to 8 bytes. */
void variety_make(struct buffer *variants, const struct buffer *file, size_t count);
