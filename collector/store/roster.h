/* The runs that a selection reaches, and the boxes that they are of. A query reads this once, and scans it as
 * often as it needs.
 *
 * An uncertain time decides nothing: where any time is certain, only such times give an extent or a latest.
 */
#pragma once

#include "collector/model/coverage.h"
#include "collector/store/store.h"

/* The batches of a run that describe their box alike, and are alike in being of a certain time or not. */
struct spell {
    uint64_t key; /* of the description */
    bool time_uncertain;
    struct extent extent;
    int64_t longest_span_ns;
    int64_t first_sequence; /* of measurements; INT64_MAX and -1 without any */
    int64_t last_sequence;

    const char *description; /* JSON */
    uint32_t text;           /* its number in the roster's `texts` */
    bool has_labels;
    bool has_rival_labels;
    bool is_heard; /* in the range */
    int64_t heard_ns;
};

struct run {
    int64_t id; /* for the kind of store */
    uint8_t uid[BATCH_RUN_BYTES];
    const char *host;
    const char *device;
    uint32_t device_number; /* from 0, in the order of the names */
    struct spell *spells;   /* by key */
    size_t spell_count;
    const struct spell *latest; /* that is selected; NULL if the range only reaches a hole of the run */
    struct extent extent;
    bool time_uncertain; /* of all its batches */
    int64_t longest_span_ns;
    int64_t first_sequence;
    int64_t last_sequence;
    int64_t received_ns;
    bool closed;
    bool superseded; /* a later run of the box has begun */
    bool is_rival_device;
    /* A query may narrow its scans of one run with these. */
    int64_t from_ns;
    bool certain_only;
};

struct roster {
    struct store *store;
    struct store_selection selection;
    struct store_selection rival;
    bool has_rival;
    bool wins_ties;
    int64_t uncertain_to_ns; /* where a range with an open end stops for uncertain times */

    struct run *runs; /* by device, and then oldest first */
    size_t run_count;
    uint32_t device_count;
    struct extent extent; /* of what is selected, within the range */
    int64_t longest_span_ns;

    struct buffer spells;
    struct dictionary texts;
};

/* The selection's labels must outlast the roster. */
void roster_read(struct roster *roster, struct store *store, const struct store_selection *selection);

/* Two rosters that have no batch in common. One that both selections hold goes to that which holds more of
 * its time, or else to the narrower, or else to the first. */
void roster_read_rivals(struct roster rosters[2], struct store *store,
                        const struct store_selection selections[2]);

/* The value for a key in any letter case, or NULL. */
json_t *description_label(const json_t *description, const char *wanted);

/* `wanted` may be NULL. */
bool description_has_labels(const char *description, json_t *wanted);

void roster_free(struct roster *roster);

static inline bool spell_is_selected(const struct spell *spell)
{
    return spell->has_labels && spell->is_heard;
}

/* Whether it is the last of its device that has a selected spell. */
bool roster_is_latest(const struct roster *roster, const struct run *run);
