/* What a batch says of the box that sent it. */
#pragma once

#include <jansson.h>

#include "collector/base/buffer.h"
#include "common/wire.h"

/* Stores keep both texts. The hardware is empty if it is not known, BOX_CHOSEN if the box's name was chosen
 * for it, and otherwise two ids of 16 hex digits. */
struct box_account {
    char *description; /* JSON, with the fields of `query devices`; or NULL */
    char hardware[33];
};

#define BOX_IN_INCIDENT "in_incident" /* a key of a description */
#define BOX_CHOSEN "="

struct box_ids {
    uint64_t serial; /* either may be 0 */
    uint64_t network;
};

/* The caller frees the description. */
struct box_account box_account_read(const WireDevice *device);

/* Gives the box these labels, in place of any of its own with their keys in any letter case. */
void box_account_fix_labels(struct box_account *account, json_t *labels);

struct box_ids box_ids_parse(const char *hardware);
