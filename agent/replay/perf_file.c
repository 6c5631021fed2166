#include "agent/replay/perf_file.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/linux/small_file.h"
#include "agent/replay/features.h"
#include "agent/replay/inflater.h"
#include "agent/replay/programs.h"

#define MAGIC "PERFILE2"

enum {
    PIPE_HEADER_BYTES = 16,
    OLDEST_HEADER_BYTES = 72, /* without the set of features */
    EVENT_UPDATE_NAME = 2,
};

struct file_header {
    char magic[8];
    uint64_t size;
    uint64_t attr_bytes; /* with the range of its ids */
    struct file_range attrs;
    struct file_range data;
    struct file_range unused;
    uint64_t features; /* the first 64 of the set */
};

static bool is_inside(const struct perf_file *file, struct file_range range)
{
    return range.offset <= file->input.size && range.size <= file->input.size - range.offset;
}

uint64_t perf_file_record_bytes(struct perf_event_header header, const uint8_t *bytes)
{
    struct cursor cursor = cursor_over(bytes, header.size);
    cursor_take(&cursor, sizeof(header));
    uint64_t extra = header.type == TOOL_AUXTRACE ? cursor_u64(&cursor) : 0;
    if (header.type == TOOL_TRACING_DATA) {
        /* perf puts the data after the record, and older simpleperf inside it. */
        uint32_t size = cursor_u32(&cursor);
        extra = size <= cursor.left ? 0 : round_up(size, sizeof(uint64_t));
    }
    return header.size + LESSER(extra, UINT64_MAX >> 2);
}

struct cursor perf_file_compressed(struct perf_event_header header, const uint8_t *bytes)
{
    struct cursor cursor = cursor_over(bytes, header.size);
    cursor_take(&cursor, sizeof(header));
    if (header.type == TOOL_COMPRESSED_PADDED) {
        uint64_t size = cursor_u64(&cursor);
        cursor.left = LESSER(size, cursor.left);
    }
    cursor.failed |= header.type != TOOL_COMPRESSED && header.type != TOOL_COMPRESSED_PADDED;
    return cursor;
}

static int check_magic(const char *start, size_t size, struct error *error)
{
    static const struct {
        const char *magic;
        const char *verdict;
    } others[] = {
        {"2ELIFREP", "is perf.data from a big-endian machine, which is not supported"},
        {"PERFFILE", "is perf.data in its first version, from before Linux 3.4, which is not supported"},
        {"ELIFFREP", "is perf.data in its first version, from before Linux 3.4, which is not supported"},
        {BATCH_MAGIC, "is not perf.data: it holds batches, which `perfmote-collector import` takes"},
        {"\x1f\x8b", "is not perf.data: it is compressed with gzip. Pipe it through `gzip -dc`"},
        {"\x28\xb5\x2f\xfd", "is not perf.data: it is compressed with zstd. Pipe it through `zstd -dc`"},
        {"\xfd\x37zXZ", "is not perf.data: it is compressed with xz. Pipe it through `xz -dc`"},
        {"BZh", "is not perf.data: it is compressed with bzip2. Pipe it through `bzip2 -dc`"},
        {"", "is not perf.data: it does not start with " MAGIC ". Give a file that `perf record` wrote"},
    };
    if (!size)
        return error_set(error, EBADMSG, "is empty, so it is not perf.data");
    if (memcmp(start, MAGIC, LESSER(size, strlen(MAGIC))) == 0)
        return 0;
    size_t i = 0;
    while (strncmp(start, others[i].magic, strlen(others[i].magic)) != 0)
        i++;
    return error_set(error, EBADMSG, "%s", others[i].verdict);
}

static int read_attrs(struct perf_file *file, struct window *window, const struct file_header *header,
                      struct error *error)
{
    if (header->attr_bytes < PERF_ATTR_SIZE_VER0 + sizeof(struct file_range) ||
        header->attr_bytes > UINT16_MAX)
        return error_set(error, EBADMSG, "is damaged: its header gives no possible size for an event");
    int result = 0;
    for (uint64_t i = 0; i < header->attrs.size / header->attr_bytes && result == 0; i++) {
        struct section attr = input_section(
            &file->input, window,
            (struct file_range){header->attrs.offset + i * header->attr_bytes, header->attr_bytes});
        struct file_range range;
        if ((result = event_list_add(&file->events, &attr, header->attr_bytes - sizeof(range), error)) < 0)
            break;
        attr.at = attr.end - sizeof(range);
        section_read(&attr, &range, sizeof(range));
        struct section ids = input_section(&file->input, window, range);
        result = event_list_add_ids(&file->events, &ids, error);
    }
    return result;
}

/* perf writes the data's size, and the sections after the data, only as it ends. */
static void find_sections(struct perf_file *file, struct window *window, const struct file_header *header)
{
    file->data_start = header->data.offset;
    if (!header->data.size || !is_inside(file, header->data)) {
        file->lack = header->data.size
                         ? "its last records, its events' names and its build ids"
                         : "the end that perf writes when it stops, with its events' names and its build ids";
        return;
    }
    file->data_end = header->data.offset + header->data.size;
    struct section table =
        input_section(&file->input, window, (struct file_range){file->data_end, UINT64_MAX});
    for (unsigned feature = 0; feature < 64 && header->size > OLDEST_HEADER_BYTES; feature++) {
        struct file_range range;
        if (!(header->features >> feature & 1))
            continue;
        section_read(&table, &range, sizeof(range));
        if (table.failed || !is_inside(file, range))
            file->lack =
                "part of the description after its records, which has its events' names and its build ids";
        if (feature < FEATURES)
            file->features[feature] = range;
    }
}

static int read_header(struct perf_file *file, struct window *window, struct error *error)
{
    struct file_header header = {0};
    struct section start = input_section(&file->input, window, (struct file_range){0, sizeof(header)});
    section_read(&start, &header, start.end);
    int result = check_magic(header.magic, start.end, error);
    if (result < 0)
        return result;
    file->piped = header.size == PIPE_HEADER_BYTES;
    file->data_start = PIPE_HEADER_BYTES;
    file->data_end = file->input.size;
    if (file->piped && start.end >= PIPE_HEADER_BYTES)
        return 0;
    if (start.end < OLDEST_HEADER_BYTES || !is_inside(file, header.attrs) ||
        header.data.offset > file->input.size)
        return error_set(error, ENODATA, "is truncated inside its header, before any record");
    if (header.size < OLDEST_HEADER_BYTES)
        return error_set(error, EBADMSG, "is damaged: its header is too short to be one");
    if (header.size > OLDEST_HEADER_BYTES && header.features >> FEATURE_DIR_FORMAT & 1)
        return error_set(error, ENOTSUP,
                         "is part of a folder that `perf record --threads` wrote, which is not supported; "
                         "record without that flag");
    if (header.size > OLDEST_HEADER_BYTES && header.features >> FEATURE_STAT & 1)
        return error_set(error, ENOTSUP,
                         "has the counts of `perf stat record`, which is not supported; replay takes the "
                         "samples of `perf record`");
    find_sections(file, window, &header);
    return read_attrs(file, window, &header, error);
}

static void rename_event(struct event_list *events, struct section *record)
{
    if (section_u64(record) != EVENT_UPDATE_NAME)
        return;
    uint64_t id = section_u64(record);
    for (const struct id_range *range = events->ranges; range < events->ranges + events->range_count;
         range++) {
        struct captured_event *event = &events->at[range->event];
        if (id - range->first >= range->count || record->failed)
            continue;
        section_text(record, record->end - record->at, event->name, sizeof(event->name));
        event->renamed = true;
        return;
    }
}

static int take_description(struct perf_file *file, uint32_t type, struct section *record,
                            struct error *error)
{
    if (type == TOOL_BUILD_ID) {
        features_add_build_id(file, record);
        return 0;
    }
    section_skip(record, sizeof(struct perf_event_header));
    if (type == TOOL_ATTR) {
        int result = event_list_add(&file->events, record, UINT16_MAX, error);
        return result < 0 ? result : event_list_add_ids(&file->events, record, error);
    }
    if (type == TOOL_EVENT_UPDATE)
        rename_event(&file->events, record);
    uint64_t feature = type == TOOL_FEATURE ? section_u64(record) : FEATURES;
    if (feature < FEATURES)
        file->features[feature] = (struct file_range){record->at, record->end - record->at};
    return 0;
}

/* Finds how the records are compressed, and in the pipe form what describes them. perf never
 * compresses that. */
static int survey(struct perf_file *file, struct window *window, struct error *error)
{
    int result = 0;
    struct perf_event_header header;
    const uint8_t *bytes;
    for (uint64_t at = file->data_start; result == 0; at += perf_file_record_bytes(header, bytes)) {
        if (!(bytes = window_record(window, file->input.fd, at, file->data_end, &header)))
            break;
        struct cursor compressed = perf_file_compressed(header, bytes);
        if (!compressed.failed && !file->compression_window)
            result = inflater_window(compressed, &file->compression_window, error);
        if (!file->piped && (file->compression_window || header.type == PERF_RECORD_SAMPLE))
            break;
        struct section record = {window, file->input.fd, at, at + header.size, false};
        if (file->piped && header.type >= TOOL_ATTR && result == 0)
            result = take_description(file, header.type, &record, error);
    }
    return result;
}

static int describe(struct perf_file *file, struct window *window, struct error *error)
{
    int result;
    if ((result = read_header(file, window, error)) < 0 || (result = survey(file, window, error)) < 0)
        return result;
    file->program_bytes = captured_programs_measure(file, window);
    return event_list_finish(&file->events, features_read(file, window), error);
}

static uint8_t *allocate(struct perf_file *file, struct arena *arena)
{
    uint8_t *buffer = arena_take(arena, WINDOW_BYTES);
    file->ids = ARENA_ARRAY(arena, struct file_id, FILE_IDS_MAX);
    file->events.ranges = ARENA_ARRAY(arena, struct id_range, ID_RANGES_MAX);
    file->events.at = ARENA_ARRAY(arena, struct captured_event, CAPTURED_EVENTS_MAX);
    return buffer;
}

int perf_file_open(struct perf_file *file, const char *path, struct error *error)
{
    *file = (struct perf_file){.input.fd = -1};
    struct arena counter = {0};
    allocate(file, &counter);
    void *block =
        mmap(NULL, counter.used, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block == MAP_FAILED)
        return error_set(error, errno, "cannot allocate the description of a capture: %m");
    madvise(block, counter.used, MADV_NOHUGEPAGE);
    file->block = (struct arena){.block = block, .size = counter.used};
    struct window window = {.bytes = allocate(file, &file->block), .capacity = WINDOW_BYTES};

    int result = input_open(&file->input, path, window.bytes, error);
    if (result == 0 && (result = describe(file, &window, error)) < 0)
        error_prefix(error, "%s ", file->input.name);
    if (result == 0)
        result = input_digest(&file->input, file->digest, window.bytes, error);
    madvise(window.bytes, WINDOW_BYTES, MADV_DONTNEED);
    return result;
}

void perf_file_close(struct perf_file *file)
{
    file_close(&file->input.fd);
    arena_unmap(&file->block);
}

size_t perf_file_bytes(const struct perf_file *file)
{
    size_t page = (size_t)getpagesize();
    return round_up(file->id_count * sizeof(*file->ids), page) +
           round_up(file->events.range_count * sizeof(*file->events.ranges), page) +
           round_up(file->events.count * sizeof(*file->events.at), page);
}
