/* `query labels`: every label that a selected run has, so also a firmware that no box runs any more. */
#include <stdlib.h>

#include "collector/base/dictionary.h"
#include "collector/base/timestamp.h"
#include "collector/query/query.h"

enum {
    ROW_BYTES = 1024 /* about what jansson takes for one */
};

struct use {
    int64_t first_ns;
    int64_t last_ns;
    uint32_t devices;
    uint32_t last_device; /* its number plus 1 */
};

struct search {
    struct query *query;
    struct dictionary labels; /* by key, a zero and value */
    struct dictionary devices;
    struct buffer key;
};

static bool add_run(void *context, const struct store_run *run)
{
    struct search *search = context;
    uint32_t device = dictionary_add_text(&search->devices, run->device) + 1;
    json_t *description = json_loads(run->description, 0, NULL);
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(description, "labels"), key, value) {
        search->key.size = 0;
        buffer_print(&search->key, "%s%c%s%c", key, 0, json_string_value(value), 0);
        struct use *use = dictionary_entry(&search->labels, search->key.bytes, search->key.size, NULL);
        use->first_ns = use->devices ? LESSER(use->first_ns, run->first_ns) : run->first_ns;
        use->last_ns = GREATER(use->last_ns, run->last_ns);
        use->devices += use->last_device != device;
        use->last_device = device;
    }
    json_decref(description);
    return query_within(search->query, dictionary_bytes(&search->labels) +
                                           (size_t)dictionary_count(&search->labels) * ROW_BYTES);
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
    struct search search = {.query = query, .labels.value_size = sizeof(struct use)};
    store_runs(query->querier->store, &query->request->selection, add_run, &search);
    json_t *rows = json_array();
    uint32_t *order = dictionary_sorted(&search.labels, by_name, &search.labels);
    for (uint32_t i = 0; i < dictionary_count(&search.labels) && query->result == 0; i++) {
        const char *key = dictionary_key(&search.labels, order[i]);
        const struct use *use = dictionary_value(&search.labels, order[i]);
        json_array_append_new(rows, json_pack("{ss ss sI ss ss}", "key", key, "value", key + strlen(key) + 1,
                                              "devices", (json_int_t)use->devices, "first_seen",
                                              timestamp_format(use->first_ns).text, "last_seen",
                                              timestamp_format(use->last_ns).text));
    }
    query_write_rows(query, rows, columns,
                     "No run has a label. Give the agent one, as in --label firmware=4.2.");
    free(order);
    dictionary_free(&search.labels);
    dictionary_free(&search.devices);
    buffer_free(&search.key);
}
