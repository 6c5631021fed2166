/* Writes the rows of `query annotate` for a terminal. */
#pragma once

#include <jansson.h>

#include "collector/base/buffer.h"

/* At most `limit` rows, or all if that is 0, each with its code below it. */
void annotated_write(struct buffer *out, const json_t *rows, uint64_t limit);

/* As JSON lines. */
void annotated_write_json(struct buffer *out, const json_t *rows);

/* Appends a span to a row, and releases it. It is kept as text until it is written, in a tenth of the memory.
 */
void annotated_add_span(json_t *row, json_t *span);
