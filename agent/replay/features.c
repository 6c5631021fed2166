#include "agent/replay/features.h"

#include <limits.h>
#include <stdlib.h>

#include "common/hash.h"
#include "common/text.h"

enum {
    BUILD_ID_HAS_SIZE = 1 << 15, /* in the record's misc */
    CLOCK_DATA_VERSION = 1,
};

void features_kernel_name(char name[64], const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *base = slash ? slash + 1 : path + (*path == '[');
    const char *end = slash ? strstr(base, ".ko") : strchr(base, ']');
    name[0] = '\0';
    if (!end || text_after(base, "kernel.kallsyms"))
        text_copy(name, 64, "[kernel]");
    else
        text_append(name, 64, "[%.*s]", (int)LESSER(end - base, 61), base);
    for (char *dash; (dash = strchr(name, '-'));)
        *dash = '_';
}

static bool is_zero(const uint8_t *bytes, size_t size)
{
    while (size && !bytes[size - 1])
        size--;
    return !size;
}

void features_add_build_id(struct perf_file *file, struct section *section)
{
    struct {
        struct perf_event_header header;
        uint32_t pid;
        uint8_t id[RECORD_BUILD_ID_MAX + 4];
    } record;
    char path[PATH_MAX];
    char name[64];
    section_read(section, &record, sizeof(record));
    section_text(section, (uint64_t)record.header.size - sizeof(record), path, sizeof(path));
    unsigned mode = record.header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (section->failed || mode >= PERF_RECORD_MISC_HYPERVISOR || file->id_count == FILE_IDS_MAX)
        return;
    features_kernel_name(name, path);
    const char *key = mode == PERF_RECORD_MISC_KERNEL ? name : path;
    struct file_id *id = &file->ids[file->id_count++];
    id->path_hash = hash_bytes(0, key, strlen(key));
    /* Before Linux 5.11 perf padded shorter ids with zeros, and did not keep their size. */
    id->size = record.header.misc & BUILD_ID_HAS_SIZE
                   ? LESSER(record.id[RECORD_BUILD_ID_MAX], RECORD_BUILD_ID_MAX)
               : is_zero(record.id + 8, 12) ? 8
               : is_zero(record.id + 16, 4) ? 16
                                            : RECORD_BUILD_ID_MAX;
    id->size = is_zero(record.id, id->size) ? 0 : id->size;
    memcpy(id->bytes, record.id, id->size);
}

static int by_path(const void *left, const void *right)
{
    return ORDER(((const struct file_id *)left)->path_hash, ((const struct file_id *)right)->path_hash);
}

static void read_build_ids(struct perf_file *file, struct section section)
{
    while (section.at < section.end)
        features_add_build_id(file, &section);
    qsort(file->ids, file->id_count, sizeof(*file->ids), by_path);
    uint32_t kept = 0;
    for (const struct file_id *id = file->ids; id < file->ids + file->id_count; id++) {
        struct file_id *last = &file->ids[kept - (kept > 0)];
        if (!kept || last->path_hash != id->path_hash)
            file->ids[kept++] = *id;
        else if (memcmp(last->bytes, id->bytes, sizeof(id->bytes)) != 0)
            last->size = 0;
    }
    file->id_count = kept;
}

struct build_id features_build_id(const struct perf_file *file, const char *name)
{
    struct file_id key = {.path_hash = hash_bytes(0, name, strlen(name))};
    const struct file_id *found = bsearch(&key, file->ids, file->id_count, sizeof(key), by_path);
    struct build_id id = {.size = found ? found->size : 0};
    if (found)
        memcpy(id.bytes, found->bytes, found->size);
    return id;
}

static void read_names(struct event_list *events, struct section section)
{
    uint32_t count = section_u32(&section);
    uint32_t attr_bytes = section_u32(&section);
    for (struct captured_event *event = events->at; event < events->at + LESSER(count, events->count);
         event++) {
        char name[sizeof(event->name)];
        section_skip(&section, attr_bytes);
        uint64_t ids = section_u32(&section);
        section_string(&section, name, sizeof(name));
        if (!section.failed && *name && !event->renamed)
            text_copy(event->name, sizeof(event->name), name);
        section_skip(&section, ids * sizeof(uint64_t));
    }
}

static void read_groups(struct event_list *events, struct section section)
{
    uint64_t first_free = 0;
    for (uint32_t count = section_u32(&section); count && !section.failed; count--) {
        section_skip(&section, section_u32(&section)); /* its name */
        uint64_t leader = section_u32(&section);
        uint64_t members = section_u32(&section);
        if (leader < first_free || leader + members > events->count)
            return;
        for (first_free = leader; first_free < leader + members; first_free++) {
            events->at[first_free].leader = (uint16_t)leader;
            events->at[first_free].members = (uint16_t)members;
        }
    }
}

static uint64_t read_counter_width(struct section *caps)
{
    uint64_t width = 0;
    for (uint32_t count = section_u32(caps); count && !caps->failed; count--) {
        char name[32];
        char value[32];
        section_string(caps, name, sizeof(name));
        section_string(caps, value, sizeof(value));
        if (strcmp(name, "branch_counter_width") == 0)
            width = strtoull(value, NULL, 10);
    }
    return width;
}

/* A part with two kinds of core lists each PMU. Those that log have the same width. */
static uint64_t find_counter_width(struct section cpu, struct section pmus)
{
    uint64_t width = read_counter_width(&cpu);
    for (uint32_t count = section_u32(&pmus); count && !pmus.failed && !width; count--) {
        width = read_counter_width(&pmus);
        section_skip(&pmus, section_u32(&pmus)); /* its name */
    }
    return width;
}

static void read_clock(struct capture_clock *clock, struct section times, struct section reference)
{
    section_u64(&times); /* the first sample's */
    clock->last_ns = (int64_t)(section_u64(&times) & INT64_MAX);
    uint32_t version = section_u32(&reference);
    section_u32(&reference); /* which clock */
    clock->wall_offset_ns = section_u64(&reference);
    clock->wall_offset_ns -= section_u64(&reference);
    clock->dated = version == CLOCK_DATA_VERSION && !reference.failed;
}

uint64_t features_read(struct perf_file *file, struct window *window)
{
    struct section sections[FEATURES];
    for (size_t i = 0; i < FEATURES; i++)
        sections[i] = input_section(&file->input, window, file->features[i]);
    section_string(&sections[FEATURE_HOSTNAME], file->host, sizeof(file->host));
    section_string(&sections[FEATURE_OS_RELEASE], file->release, sizeof(file->release));
    section_string(&sections[FEATURE_ARCH], file->arch, sizeof(file->arch));
    read_build_ids(file, sections[FEATURE_BUILD_ID]);
    read_names(&file->events, sections[FEATURE_EVENT_DESC]);
    read_groups(&file->events, sections[FEATURE_GROUP_DESC]);
    read_clock(&file->clock, sections[FEATURE_SAMPLE_TIME], sections[FEATURE_CLOCK_DATA]);
    return find_counter_width(sections[FEATURE_CPU_PMU_CAPS], sections[FEATURE_PMU_CAPS]);
}
