/* An operator's wish to delete a device's or a label's data. One table serves the command's flags and the
 * route's parameters. */
#pragma once

#include "collector/store/store.h"
#include "common/flags.h"

/* Zero-initialised, it asks for nothing. The device points at the argument that it came from. */
struct deletion {
    const char *device;
    json_t *labels;
    bool drops_tables;
    bool is_confirmed;
};

extern const struct flag deletion_flags[];

int deletion_check(const struct deletion *deletion, struct error *error);

/* Appends a line of JSON for each device that it concerns, and if it is confirmed carries it out. Fails with
 * -ENOENT if there is none. */
int deletion_run(const struct deletion *deletion, const struct store_place *place, const char *operator_name,
                 struct buffer *answer, struct error *error);

json_t *deletion_event_fields(const WireDeletionEvent *event);
