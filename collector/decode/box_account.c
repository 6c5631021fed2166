#include "collector/decode/box_account.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "collector/base/box_text.h"

enum {
    ID_DIGITS = 16
};

static char *describe(const WireDevice *device)
{
    struct buffer key = {0};
    json_t *labels = json_object();
    json_t *limitations = json_array();
    for (size_t i = 0; i < device->n_labels; i++)
        json_object_set_new(labels, box_text(&key, device->labels[i]->key),
                            box_text_json(device->labels[i]->value));
    for (size_t i = 0; i < device->n_limitations; i++)
        json_array_append_new(limitations, box_text_json(device->limitations[i]));
    json_t *fields = json_pack("{so so so so so}", "labels", labels, "arch", box_text_json(device->arch),
                               "kernel", box_text_json(device->kernel), "agent_version",
                               box_text_json(device->agent_version), "limitations", limitations);
    if (device->in_incident) /* no roll-up joins two descriptions */
        json_object_set_new(fields, BOX_IN_INCIDENT, json_true());
    char *text = json_dumps(fields, JSON_COMPACT);
    json_decref(fields);
    buffer_free(&key);
    return text;
}

struct box_account box_account_read(const WireDevice *device)
{
    struct box_account account = {.description = describe(device)};
    if (device->name_chosen)
        snprintf(account.hardware, sizeof(account.hardware), BOX_CHOSEN);
    else if (device->serial_id || device->network_id)
        snprintf(account.hardware, sizeof(account.hardware), "%016" PRIx64 "%016" PRIx64, device->serial_id,
                 device->network_id);
    return account;
}

void box_account_fix_labels(struct box_account *account, json_t *labels)
{
    json_t *fields = json_loads(account->description, 0, NULL);
    json_t *own = json_object_get(fields, "labels");
    const char *key;
    json_t *value;
    json_object_foreach (labels, key, value) {
        const char *own_key;
        json_t *own_value;
        void *next;
        json_object_foreach_safe (own, next, own_key, own_value)
            if (strcasecmp(own_key, key) == 0)
                json_object_del(own, own_key);
    }
    json_object_update(own, labels);
    free(account->description);
    account->description = json_dumps(fields, JSON_COMPACT);
    json_decref(fields);
}

struct box_ids box_ids_parse(const char *hardware)
{
    char serial[ID_DIGITS + 1] = {0};
    if (strlen(hardware) != 2 * (size_t)ID_DIGITS)
        return (struct box_ids){0};
    memcpy(serial, hardware, ID_DIGITS);
    return (struct box_ids){strtoull(serial, NULL, 16), strtoull(hardware + ID_DIGITS, NULL, 16)};
}
