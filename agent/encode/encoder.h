/* The encode stage: turns a profile, the books and audit events into sealed batches. */
#pragma once

#include "agent/aggregate/books.h"
#include "agent/aggregate/event_log.h"
#include "agent/encode/branch_columns.h"
#include "agent/encode/profile_columns.h"
#include "agent/linux/identity.h"
#include "agent/linux/limitations.h"

enum {
    LABELS_MAX = 16
};

struct labels {
    size_t count;
    struct label {
        char key[64];
        char value[128];
    } at[LABELS_MAX];
};

/* What each batch says about the box. */
struct device_facts {
    const char *arch;
    const char *kernel;
    bool name_chosen;
    struct box_identity identity;
    struct sampling_facts sampling;
    struct logged_events logged;
    const struct labels *labels;
    struct limitations limitations;
};

/* For a capture: fills in `sampling` and `logged` for one of its events. */
struct event_describer {
    void (*describe)(const void *context, uint16_t event, struct device_facts *facts);
    const void *context;
};

struct encoder {
    struct event_describer events;
    struct sealer sealer;
    struct profile_columns columns;
    struct device_facts device;
};

void encoder_init(struct encoder *encoder, struct arena *arena, const struct profile *profile,
                  size_t batch_bytes);

/* Opens a measurement batch that is to hold that many samples, with the device and its totals. */
void encoder_begin_measurements(struct encoder *encoder, const struct books *books, uint32_t samples,
                                int64_t start_ns, int64_t end_ns);

/* Each seals one batch for each event, or several if what it has does not fit one. A box's empty profile is
 * sealed too, for its totals. */
void encoder_seal_branches(struct encoder *encoder, const struct profile *profile, const struct books *books,
                           int64_t start_ns, int64_t end_ns);
void encoder_seal_profile(struct encoder *encoder, const struct profile *profile, const struct books *books,
                          int64_t start_ns, int64_t end_ns);
void encoder_seal_events(struct encoder *encoder, const struct event_log *log, int64_t end_ns);

/* The batch that says that the run ended cleanly, with its last totals. */
void encoder_seal_closing(struct encoder *encoder, const struct books *books, int64_t end_ns);
