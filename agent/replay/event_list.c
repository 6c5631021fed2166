#include "agent/replay/event_list.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "agent/sources/counters/event_names.h"

#define KNOWN_READ_FORMATS ((PERF_FORMAT_LOST << 1) - 1)

/* attr.defer_callchain, which headers before Linux 6.19 lack. The flags are the word after read_format. */
static bool defers_chains(const struct perf_event_attr *attr)
{
    size_t flags_offset = offsetof(struct perf_event_attr, read_format) + sizeof(attr->read_format);
    return record_word((const uint8_t *)attr, sizeof(*attr), flags_offset) >> 38 & 1;
}

/* As perf names an event for which a capture has no name. */
static void spell(char *name, size_t capacity, const struct perf_event_attr *attr)
{
    if (!event_names_spell(attr->type, attr->config, name)) {
        name[0] = '\0';
        if (attr->type != PERF_TYPE_RAW)
            text_append(name, capacity, "type %u ", attr->type);
        text_append(name, capacity, "raw 0x%" PRIx64, (uint64_t)attr->config);
    }
    bool narrowed = attr->exclude_kernel || attr->exclude_user || attr->exclude_hv;
    bool sided = attr->exclude_host || attr->exclude_guest == (narrowed || attr->precise_ip);
    const bool marks[] = {narrowed && !attr->exclude_kernel,
                          narrowed && !attr->exclude_user,
                          narrowed && !attr->exclude_hv,
                          attr->precise_ip > 0,
                          attr->precise_ip > 1,
                          attr->precise_ip > 2,
                          sided && !attr->exclude_host,
                          sided && !attr->exclude_guest};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (marks[i])
            text_append(name, capacity, "%s%c", strchr(name, ':') ? "" : ":", "kuhpppHG"[i]);
}

int event_list_add(struct event_list *events, struct section *section, uint64_t most, struct error *error)
{
    struct section start = *section;
    section_u32(&start);
    uint32_t size = section_u32(&start);
    size = size ? size : PERF_ATTR_SIZE_VER0;
    struct perf_event_attr attr = {0};
    section_read(section, &attr, LESSER(size, sizeof(attr)));
    section_skip(section, size - LESSER(size, sizeof(attr)));
    if (section->failed || size < PERF_ATTR_SIZE_VER0 || size > most)
        return error_set(error, EBADMSG, "is damaged: an event's attributes claim %u bytes", size);
    if (events->count == CAPTURED_EVENTS_MAX)
        return error_set(error, ENOTSUP, "has more than %d events, which is not supported",
                         CAPTURED_EVENTS_MAX);
    if (attr.sample_type & PERF_SAMPLE_READ && attr.read_format & ~(uint64_t)KNOWN_READ_FORMATS)
        return error_set(
            error, ENOTSUP,
            "reads counters in a format newer than Linux 6.12, which is not supported; upgrade perfmote");

    struct captured_event *event = &events->at[events->count];
    *event = (struct captured_event){
        .layout = {.sample_type = attr.sample_type,
                   .period = attr.sample_period,
                   .branches.sample_type = attr.branch_sample_type,
                   .captured = true,
                   .no_sample_id = !attr.sample_id_all,
                   .build_ids = attr.build_id,
                   .user_registers = attr.sample_regs_user,
                   .interrupt_registers = (uint8_t)__builtin_popcountll(attr.sample_regs_intr),
                   .read_format = attr.read_format},
        .leader = (uint16_t)events->count++,
        .members = 1,
        .logs = attr.branch_sample_type & BRANCH_SAMPLE_COUNTERS,
        .inherited = attr.inherit,
    };
    spell(event->name, sizeof(event->name), &attr);
    events->sample_types |= attr.sample_type;
    events->defers_chains |= defers_chains(&attr);
    return 0;
}

int event_list_add_ids(struct event_list *events, struct section *ids, struct error *error)
{
    struct id_range *range = NULL;
    for (uint64_t id; id = section_u64(ids), !ids->failed; events->id_count++) {
        if (range && id == range->first + range->count) {
            range->count++;
            continue;
        }
        if (events->range_count == ID_RANGES_MAX)
            return error_set(error, ENOTSUP, "has more than %d scattered event ids, which is not supported",
                             ID_RANGES_MAX);
        range = &events->ranges[events->range_count++];
        *range = (struct id_range){id, 1, (uint16_t)(events->count - 1)};
    }
    return 0;
}

static int by_first(const void *left, const void *right)
{
    return ORDER(((const struct id_range *)left)->first, ((const struct id_range *)right)->first);
}

/* If one member of a group logs, the samples of all have the counters. */
static void share_counters(struct event_list *events, struct captured_event *event, uint64_t width)
{
    uint32_t slots = 0;
    for (uint32_t i = 0; i < event->members; i++)
        slots += events->at[event->leader + i].logs;
    if (!slots)
        return;
    struct branch_layout *branches = &event->layout.branches;
    branches->sample_type |= BRANCH_SAMPLE_COUNTERS;
    if (!width || width > BRANCH_COUNTER_WIDTH_MAX || slots > BRANCH_SLOTS_MAX || slots * width > 64) {
        events->counters_unread = true;
        return;
    }
    branches->counter_width = (uint8_t)width;
    branches->slots = (uint8_t)slots;
    events->branch_slots = GREATER(events->branch_slots, slots);
}

static uint32_t sample_id_offset(uint64_t type)
{
    if (type & PERF_SAMPLE_IDENTIFIER)
        return sizeof(struct perf_event_header);
    size_t before =
        record_words_for(type, PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
    return type & PERF_SAMPLE_ID ? (uint32_t)(sizeof(struct perf_event_header) + before) : 0;
}

int event_list_finish(struct event_list *events, uint64_t counter_width, struct error *error)
{
    if (!events->count)
        return error_set(error, EBADMSG,
                         "describes no event: it was cut off at its start, or perf failed to record");
    uint64_t type = events->at[0].layout.sample_type;
    events->sample_id_offset = sample_id_offset(type);
    events->trailer_id_bytes = (uint32_t)record_words_for(
        type, type & PERF_SAMPLE_IDENTIFIER ? PERF_SAMPLE_IDENTIFIER
                                            : PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
    bool build_ids = false;
    for (struct captured_event *event = events->at; event < events->at + events->count; event++) {
        if (events->count > 1 && (!events->sample_id_offset ||
                                  sample_id_offset(event->layout.sample_type) != events->sample_id_offset))
            return error_set(error, ENOTSUP,
                             "has several events whose samples do not say which they are of; record with "
                             "--sample-identifier");
        share_counters(events, event, counter_width);
        build_ids |= event->layout.build_ids;
    }
    events->at[0].layout.build_ids =
        build_ids; /* the records that perf makes up count as the first event's */
    qsort(events->ranges, events->range_count, sizeof(*events->ranges), by_first);
    return 0;
}

const struct captured_event *event_list_of_id(const struct event_list *events, uint64_t id)
{
    for (uint32_t low = 0, high = events->range_count; low < high;) {
        const struct id_range *range = &events->ranges[(low + high) / 2];
        if (id - range->first < range->count)
            return &events->at[range->event];
        if (id < range->first)
            high = (low + high) / 2;
        else
            low = (low + high) / 2 + 1;
    }
    return id && events->count > 1 ? NULL : events->at;
}

const struct captured_event *event_list_of_record(const struct event_list *events,
                                                  struct perf_event_header header, const uint8_t *bytes)
{
    bool is_sample = header.type == PERF_RECORD_SAMPLE;
    if (events->count == 1 || (!is_sample && events->at->layout.no_sample_id))
        return events->at;
    size_t offset = is_sample ? events->sample_id_offset : (size_t)header.size - events->trailer_id_bytes;
    const struct captured_event *event = event_list_of_id(events, record_word(bytes, header.size, offset));
    return event || is_sample ? event : events->at;
}
