#include "collector/base/json_fields.h"

json_int_t field_number(const json_t *row, const char *key)
{
    return json_integer_value(json_object_get(row, key));
}

const char *field_text(const json_t *row, const char *key)
{
    const char *text = json_string_value(json_object_get(row, key));
    return text ? text : "";
}

void field_add(json_t *row, const char *key, json_int_t amount)
{
    uint64_t sum = (uint64_t)field_number(row, key) + (uint64_t)amount;
    json_object_set_new(row, key, json_integer((json_int_t)sum));
}
