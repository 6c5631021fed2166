/* The events of a capture, and which of them a record is of. */
#pragma once

#include "agent/pipeline/decode/record.h"
#include "agent/replay/input.h"

enum {
    CAPTURED_EVENTS_MAX = 4096,
    ID_RANGES_MAX = 1 << 18,
};

struct captured_event {
    struct record_layout layout;
    uint16_t leader;  /* of its group; itself if it is in none */
    uint16_t members; /* of its group, which follow the leader */
    bool logs;        /* it is counted between branches */
    bool inherited;
    bool renamed; /* by a record, which outranks the header */
    char name[128];
};

/* The kernel numbers an event's descriptors in a row, unless someone else opens one meanwhile. */
struct id_range {
    uint64_t first;
    uint32_t count;
    uint16_t event;
};

struct event_list {
    struct captured_event *at; /* room for CAPTURED_EVENTS_MAX */
    uint32_t count;
    struct id_range *ranges; /* room for ID_RANGES_MAX */
    uint32_t range_count;
    uint32_t id_count;
    uint32_t sample_id_offset; /* from a sample's start */
    uint32_t trailer_id_bytes; /* from another record's end */
    uint64_t sample_types;     /* of all events together */
    uint32_t branch_slots;     /* the most that a group logs */
    bool defers_chains;        /* user call chains may come in records of their own */
    bool counters_unread;      /* some are logged, and their width is not known */
};

/* Reads a perf_event_attr of any version, which may take up to `most` bytes. Fails with -ENOTSUP, and with
 * the rest of a sentence that starts with the file's name. */
int event_list_add(struct event_list *events, struct section *section, uint64_t most, struct error *error);

/* The newest event's ids, up to the section's end. */
int event_list_add_ids(struct event_list *events, struct section *ids, struct error *error);

/* Call it once the groups are known. The width of a branch counter is 0 if the capture does not give it. */
int event_list_finish(struct event_list *events, uint64_t counter_width, struct error *error);

/* Both are NULL for an id that no event has. The first takes any record of the kernel's. */
const struct captured_event *event_list_of_record(const struct event_list *events,
                                                  struct perf_event_header header, const uint8_t *bytes);
const struct captured_event *event_list_of_id(const struct event_list *events, uint64_t id);
