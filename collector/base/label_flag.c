#include "collector/base/label_flag.h"

#include <errno.h>

#include "collector/base/box_text.h"

int label_flag_add(void *field, const char *value, struct error *error)
{
    json_t **labels = field;
    const char *equals = strchr(value, '=');
    if (!equals || equals == value)
        return error_set(error, EINVAL, "'%s' is not KEY=VALUE; write one like firmware=4.2", value);
    if (!*labels)
        *labels = json_object();
    struct buffer text = {0};
    const char *key = box_text(&text, wire_bytes(value, (size_t)(equals - value)));
    int result = 0;
    if (json_object_get(*labels, key))
        result = error_set(error, EINVAL,
                           "the label '%s' is given twice, and a box has only one value for it", key);
    else
        json_object_set_new(*labels, key, box_text_json(wire_text(equals + 1)));
    buffer_free(&text);
    return result;
}
