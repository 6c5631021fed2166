/* `query labels`: every label that a selected batch has, so also a firmware that no box runs any more. */
#include <stdlib.h>

#include "collector/base/dictionary.h"
#include "collector/base/timestamp.h"
#include "collector/query/query.h"

struct use {
    struct extent extents[2]; /* of a certain time, and not */
    uint32_t devices;
    uint32_t last_device; /* its number plus 1 */
};

struct search {
    struct dictionary labels; /* by key, a zero and value */

    struct buffer key;
};

static void add_spell(struct search *search, uint32_t device, const struct spell *spell)
{
    json_t *description = json_loads(spell->description, 0, NULL);
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(description, "labels"), key, value) {
        search->key.size = 0;
        buffer_print(&search->key, "%s%c%s%c", key, 0, json_string_value(value), 0);
        struct use *use = dictionary_entry(&search->labels, search->key.bytes, search->key.size, NULL);
        extent_add(&use->extents[spell->time_uncertain], spell->extent);
        use->devices += use->last_device != device;
        use->last_device = device;
    }
    json_decref(description);
}

static int by_name(const void *left, const void *right, void *labels)
{
    const char *a = dictionary_key(labels, *(const uint32_t *)left);
    const char *b = dictionary_key(labels, *(const uint32_t *)right);
    int order = strcmp(a, b);
    return order ? order : strverscmp(a + strlen(a) + 1, b + strlen(b) + 1);
}

void query_labels(struct query *query)
{
    static const struct column columns[] = {
        {"KEY", "key"},
        {"VALUE", "value"},
        {"DEVICES", "devices"},
        {"FIRST SEEN", "first_seen"},
        {"LAST SEEN", "last_seen"},
        {0},
    };
    struct search search = {.labels.value_size = sizeof(struct use)};
    const struct roster *roster = query->roster;
    for (const struct run *run = roster->runs; run < roster->runs + roster->run_count; run++)
        for (size_t i = 0; i < run->spell_count; i++)
            if (spell_is_selected(&run->spells[i]))
                add_spell(&search, run->device_number + 1, &run->spells[i]);
    json_t *rows = json_array();
    uint32_t *order = dictionary_sorted(&search.labels, by_name, &search.labels);
    for (uint32_t i = 0; i < dictionary_count(&search.labels); i++) {
        const char *key = dictionary_key(&search.labels, order[i]);
        const struct use *use = dictionary_value(&search.labels, order[i]);
        struct extent extent = use->extents[!use->extents[0].is_set];
        json_array_append_new(rows, json_pack("{ss ss sI ss ss}", "key", key, "value", key + strlen(key) + 1,
                                              "devices", (json_int_t)use->devices, "first_seen",
                                              timestamp_format(extent.start_ns).text, "last_seen",
                                              timestamp_format(extent.end_ns).text));
    }
    query_write_rows(query, rows, columns,
                     "No run has a label. Give the agent one, as in --label firmware=4.2.");
    free(order);
    dictionary_free(&search.labels);

    buffer_free(&search.key);
}
