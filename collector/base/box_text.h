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

/* A build id or a tag, in hex. */
struct id_text {
    char text[2 * WIRE_BUILD_ID_MAX + 1];
};

struct id_text box_id_text(WireBytes id);

/* JSON's null for an empty one. */
json_t *box_id_json(WireBytes id);
