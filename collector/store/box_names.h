/* Tells apart the boxes that have one host name, as those from one image do.
 *
 * A box is called by its host name if it is the only one known to have it, or if the name was chosen for it,
 * or if nothing is known of its hardware. Any other is HOST~ID. Names are worked out for each query, from all
 * the boxes in the store, so they depend neither on the range nor on which box came first. */
#pragma once

#include "collector/base/dictionary.h"
#include "collector/decode/box_account.h"

/* Zero-initialised, it is empty. */
struct box_names {
    struct dictionary hosts;
    struct dictionary known;  /* each host's ids, as they were sent */
    struct dictionary halves; /* for one id, the pairs that have it */
    struct buffer text;
};

struct box_name {
    const char *shown;
    const char *full;  /* with the id, whether or not that is needed */
    const char *group; /* the host name if that asks for all its boxes, and otherwise the same as `shown` */
};

void box_names_free(struct box_names *names);

/* All boxes are added, and then counted, before any is named. */
void box_names_add(struct box_names *names, const char *host, const char *hardware);
void box_names_count(struct box_names *names);

/* It lasts until the next call, and for as long as the host does. */
struct box_name box_names_find(struct box_names *names, const char *host, const char *hardware);

/* `wanted` is NULL for all. */
bool box_name_matches(struct box_name name, const char *wanted);

/* The length of the host name in one that ends in an id, or 0. */
size_t box_name_host_length(const char *name);
