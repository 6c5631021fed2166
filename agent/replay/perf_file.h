/* What a perf.data file says about its records. The file form has that in a header and in sections after the
 * data; the pipe form has it in records among the others. */
#pragma once

#include "agent/replay/capture_clock.h"
#include "agent/replay/event_list.h"
#include "common/arena.h"
#include "common/batch.h"
#include "common/elf/build_id.h"

/* The records that perf itself adds to the kernel's. */
enum tool_record {
    TOOL_ATTR = 64,
    TOOL_TRACING_DATA = 66,
    TOOL_BUILD_ID = 67,
    TOOL_FINISHED_ROUND = 68,
    TOOL_AUXTRACE = 71,
    TOOL_EVENT_UPDATE = 78,
    TOOL_FEATURE = 80,
    TOOL_COMPRESSED = 81,
    TOOL_COMPRESSED_PADDED = 83,
};

enum feature {
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OS_RELEASE = 4,
    FEATURE_ARCH = 6,
    FEATURE_EVENT_DESC = 12,
    FEATURE_GROUP_DESC = 17,
    FEATURE_STAT = 19,
    FEATURE_SAMPLE_TIME = 21,
    FEATURE_DIR_FORMAT = 24,
    FEATURE_BPF_PROG_INFO = 25,
    FEATURE_BPF_BTF = 26,
    FEATURE_CPU_PMU_CAPS = 28,
    FEATURE_CLOCK_DATA = 29,
    FEATURE_PMU_CAPS = 31,
    FEATURES,
};

enum {
    FILE_IDS_MAX = 1 << 16
};

/* A path that the capture gives two ids for has none. */
struct file_id {
    uint64_t path_hash;
    uint8_t size;
    uint8_t bytes[RECORD_BUILD_ID_MAX];
};

struct perf_file {
    struct input input;
    uint8_t digest[BATCH_RUN_BYTES];
    bool piped;
    uint64_t data_start;
    uint64_t data_end;
    const char *lack;            /* what the header shows to be missing from the file, or NULL */
    uint64_t compression_window; /* 0 if no record is compressed */
    struct file_range features[FEATURES];
    size_t program_bytes; /* to read any one of its BPF programs */

    struct event_list events;
    struct file_id *ids;
    uint32_t id_count;
    char host[BATCH_DEVICE_MAX + 1];
    char arch[65];
    char release[65];
    struct capture_clock clock;

    struct arena block; /* has room for the most of everything; only the pages in use are resident */
};

/* Close it even if this fails. */
int perf_file_open(struct perf_file *file, const char *path, struct error *error);
void perf_file_close(struct perf_file *file);

/* The memory that the description takes. */
size_t perf_file_bytes(const struct perf_file *file);

/* How much of the file a record takes: two kinds may be followed by data that their header does not count. */
uint64_t perf_file_record_bytes(struct perf_event_header header, const uint8_t *bytes);

/* The zstd data in a compressed record, or a cursor that has failed. */
struct cursor perf_file_compressed(struct perf_event_header header, const uint8_t *bytes);
