/* What the kernel says in a perf record, as a struct. Its pointers point into the record's bytes. */
#pragma once

#include "agent/linux/branch_stack.h"

enum {
    COMM_BYTES = 16,
    PROCESS_NAME_BYTES = 48,
    SAMPLE_READS_MAX = 6,    /* counters that a sample reads for a metric */
    RECORD_FRAMES_MAX = 127, /* the kernel's default depth of a call chain */
    RECORD_BUILD_ID_MAX = 20,
};

/* The parts of an event's attributes that decide where its records' fields lie. */
struct record_layout {
    uint64_t sample_type;
    uint64_t period;                 /* for samples that do not state theirs */
    uint8_t reads[SAMPLE_READS_MAX]; /* which members of the group to keep */
    uint8_t read_count;
    struct branch_layout branches;
    uint64_t user_registers; /* as a mask */

    /* The agent's own events leave the rest 0: their read_format is GROUP alone, and sample_id_all is set. */
    bool captured;
    bool no_sample_id;
    bool build_ids;              /* it asked for them in mappings' records */
    uint8_t interrupt_registers; /* how many */
    uint64_t read_format;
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
    RECORD_DEFERRED_CHAIN,
    RECORD_GAP, /* not the kernel's: sideband may be missing from here on */
};

/* Addresses, leaf first, as unaligned 64-bit words. */
struct call_chain {
    const uint8_t *words;
    size_t count;
};

/* The counters that a sample read. Each takes `stride` bytes, and starts with its value. */
struct read_values {
    const uint8_t *bytes;
    uint16_t count;
    uint8_t stride;
    uint8_t id_offset; /* 0 if they have no ids */
};

/* What a task had in user space. */
struct user_state {
    const uint8_t
        *registers; /* a word for each bit of the mask; NULL unless the sample has room for a stack too */
    uint64_t register_mask;
    const uint8_t *stack; /* from the stack pointer up */
    size_t stack_bytes;
    size_t room_bytes;  /* what the kernel was asked for */
    uint8_t word_bytes; /* a task need not have the kernel's */
};

struct sample_record {
    uint64_t period;
    uint64_t address;   /* of a fault */
    uint64_t cgroup_id; /* 0 if the kernel does not give it */
    uint64_t cookie;    /* unless it is 0, the user chain is missing, and a record with this cookie has it */
    uint64_t reads[SAMPLE_READS_MAX];
    struct call_chain kernel;
    struct call_chain user;
    struct branch_stack branches;
    struct read_values values;
    struct user_state state;
    const uint8_t *leaf; /* the sampled address, as a word of a chain, or NULL */
    uint8_t wait;        /* a WIRE_STATE */
    bool is_made_up;     /* from /proc, with no cgroup */
    uint8_t mode;        /* its PERF_RECORD_MISC_CPUMODE */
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
    /* Only captures have these. */
    const uint8_t *build_id;
    uint8_t build_id_size;
    uint8_t mode;
    bool is_data;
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
    bool sideband;   /* it came from a ring without samples */
    uint16_t stream; /* of a sample, or of a loss of samples */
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
            bool made_up; /* by perf, for a process that was there before it */
        } parent;
        struct {
            uint64_t id;
            const char *path;
        } cgroup;
        struct {
            uint64_t cookie;
            struct call_chain user;
        } deferred;
    };
};

static inline uint64_t call_chain_at(struct call_chain chain, size_t position)
{
    uint64_t address;
    memcpy(&address, chain.words + position * sizeof(address), sizeof(address));
    return address;
}

/* The kernel has already given up the id of a sample's task. */
static inline bool record_is_exiting(const struct record *record)
{
    return record->tid == UINT32_MAX || record->pid == UINT32_MAX;
}

enum task_fate {
    TASK_REPLACED = 1, /* its process execs, or its id is given to another */
    TASK_RENAMED = 2,
    TASK_EXITS = 4,
    TASK_UNSEEN = 8, /* records have been lost, so any of those may have happened */
};

typedef void range_visitor(void *context, uint64_t start, uint64_t size);
