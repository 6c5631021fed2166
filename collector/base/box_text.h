/* Text from a box, which may hold any bytes. */
#pragma once

#include <jansson.h>

#include "collector/base/buffer.h"
#include "common/wire.h"

/* Appends it as valid UTF-8, with `\xNN` for each byte that is not, or is zero. Control characters stay:
 * each output escapes those in its own way. */
void box_text_append(struct buffer *buffer, WireBytes text);

/* The same, alone in the buffer. */
const char *box_text(struct buffer *buffer, WireBytes text);
json_t *box_text_json(WireBytes text);
