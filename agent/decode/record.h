/* Turns the bytes of one perf record into a struct. Pointers in the result point into those bytes. */
#pragma once

#include <linux/perf_event.h>

#include "common/base.h"

enum {
    COMM_BYTES = 16,
    SAMPLE_READS_MAX = 6,    /* counters that a sample reads for a metric */
    RECORD_FRAMES_MAX = 127, /* the kernel's default depth of a call chain */
};

/* The parts of an event's attributes that decide where its records' fields lie. sample_id_all is set. */
struct record_layout {
    uint64_t sample_type;
    uint64_t period;                 /* for samples that do not state theirs */
    uint8_t reads[SAMPLE_READS_MAX]; /* which members of the group to keep; its read_format is GROUP alone */
    uint8_t read_count;
};

enum record_kind {
    RECORD_MALFORMED,
    RECORD_UNUSED,
    RECORD_SAMPLE,
    RECORD_COMM,
    RECORD_EXEC,
    RECORD_FORK,
    RECORD_EXIT,
    RECORD_MAPPING,
    RECORD_KSYMBOL,
    RECORD_BPF,
    RECORD_CGROUP,
    RECORD_LOST,
    RECORD_THROTTLE,
    RECORD_GAP, /* not the kernel's: sideband may be missing from here on */
};

/* Addresses, leaf first, as unaligned 64-bit words. */
struct call_chain {
    const uint8_t *words;
    size_t count;
};

struct sample_record {
    uint64_t period;
    uint64_t cgroup_id; /* 0 if the kernel does not give it */
    uint64_t reads[SAMPLE_READS_MAX];
    struct call_chain kernel;
    struct call_chain user;
};

struct mapping_record {
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    uint32_t major;
    uint32_t minor;
    uint64_t inode;
    uint64_t generation; /* 0 if unknown */
    const char *path;
};

struct ksymbol_record {
    uint64_t start;
    uint32_t size;
    bool removed;
    const char *name;
};

struct bpf_record {
    bool unloaded;
    uint32_t id;
    uint8_t tag[8];
};

struct record {
    enum record_kind kind;
    bool sideband; /* it came from a ring without samples */
    unsigned cpu;
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
    union {
        struct sample_record sample;
        struct mapping_record mapping;
        struct ksymbol_record ksymbol;
        struct bpf_record bpf;
        const char *comm;
        uint64_t lost;
        struct {
            uint32_t pid;
            uint32_t tid;
        } parent;
        struct {
            uint64_t id;
            const char *path;
        } cgroup;
    };
};

void record_decode(struct record *record, const struct record_layout *layout, const uint8_t *bytes,
                   size_t size);

/* Where in a record its time lies. */
size_t record_time_offset(const struct record_layout *layout, struct perf_event_header header);

uint64_t call_chain_at(struct call_chain chain, size_t position);

enum task_fate {
    TASK_REPLACED = 1, /* its process execs, or its id is given to another */
    TASK_RENAMED = 2,
    TASK_EXITS = 4,
};

/* What a record means for a thread, told from its header and the two words after it. */
unsigned record_fate(struct perf_event_header header, uint64_t first, uint64_t second, uint32_t pid,
                     uint32_t tid);
