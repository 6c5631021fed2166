#include "collector/base/json_fields.h"

#include <math.h>
#include <stdlib.h>

#include "collector/base/buffer.h"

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

json_t *field_whole(double value)
{
    const double most = 9e18;
    return json_integer((json_int_t)(LESSER(GREATER(value, -most), most) + (value < 0 ? -0.5 : 0.5)));
}

struct ranked {
    double value;
    size_t position;
    json_t *row;
};

static int greatest_first(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;
    return a->value != b->value ? ORDER(b->value, a->value) : ORDER(a->position, b->position);
}

void rows_rank(json_t *rows, size_t first, const char *key)
{
    size_t count = json_array_size(rows) - first;
    struct ranked *ranked = must_allocate(count, sizeof(*ranked));
    for (size_t i = 0; i < count; i++) {
        json_t *row = json_incref(json_array_get(rows, first + i));
        const json_t *value = json_object_get(row, key);
        ranked[i] = (struct ranked){json_is_number(value) ? json_number_value(value) : -INFINITY, i, row};
    }
    qsort(ranked, count, sizeof(*ranked), greatest_first);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(rows, first + i, ranked[i].row);
    free(ranked);
}
