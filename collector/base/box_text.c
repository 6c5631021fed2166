#include "collector/base/box_text.h"

#include "common/text.h"

void box_text_append(struct buffer *buffer, WireBytes text)
{
    size_t start = 0;
    for (size_t at = 0; at < text.len;) {
        size_t length = text.data[at] ? text_utf8_length(text.data + at, text.len - at) : 0;
        if (length) {
            at += length;
            continue;
        }
        buffer_append(buffer, text.data + start, at - start);
        buffer_escape(buffer, text.data + at, 1, "");
        start = ++at;
    }
    if (start < text.len)
        buffer_append(buffer, text.data + start, text.len - start);
}

const char *box_text(struct buffer *buffer, WireBytes text)
{
    buffer->size = 0;
    box_text_append(buffer, text);
    return buffer_text(buffer);
}

json_t *box_text_json(WireBytes text)
{
    struct buffer buffer = {0};
    json_t *string = json_string(box_text(&buffer, text));
    buffer_free(&buffer);
    return string;
}

struct id_text box_id_text(WireBytes id)
{
    struct id_text hex;
    text_to_hex(hex.text, id.data, LESSER(id.len, WIRE_BUILD_ID_MAX));
    return hex;
}

json_t *box_id_json(WireBytes id)
{
    return id.len ? json_string(box_id_text(id).text) : json_null();
}
