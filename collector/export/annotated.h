/* Writes the rows of `query annotate` for a terminal. */
#pragma once

#include <jansson.h>

#include "collector/base/buffer.h"

/* At most `limit` rows, or all if that is 0, each with its code below it. */
void annotated_write(struct buffer *out, const json_t *rows, uint64_t limit);
