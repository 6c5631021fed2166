/* One batch's samples: each distinct stack once, and a count for each distinct row.
 *
 * User and kernel stacks are kept apart, since one kernel path (a page fault, say) is reached from many
 * places in user code. The profile copies what it needs, so attribution is free to evict. */
#pragma once

#include "agent/pipeline/aggregate/branch_table.h"
#include "agent/pipeline/aggregate/stream.h"
#include "agent/pipeline/attribute/attributed.h"

/* The keys of the tables. A key is only as long as its text, with the zero. */
struct profile_module {
    uint32_t code_offsets[WIRE_CODE_OFFSETS_MAX];
    uint8_t kind;
    uint8_t offer;
    struct build_id id;
    char name[256];
};

struct profile_task {
    char comm[COMM_BYTES];
    uint32_t pid;
    uint8_t stream;
    uint8_t wait;
    char cgroup[4096 + PROCESS_NAME_BYTES]; /* and after it the process's name, unless that is the thread's */
};

struct profile_row {
    uint16_t user_stack; /* a number in `stacks` plus 1, or 0 for none */
    uint16_t kernel_stack;
    uint16_t task;
    uint16_t cpu;
};

/* A stack is an array of these, root first: the module's number above the offset. */
typedef uint64_t profile_frame;

enum {
    PROFILE_OFFSET_BITS = 48,
    PROFILE_ROWS_MAX = 60000,
    PROFILE_SAMPLES_MAX = 1 << 30,
    PROFILE_KEPT_MODULES = 8,
};

/* Where a module or a task was found last, by a hash of its address or its pid. A guess is checked before it
 * is used, so none is ever out of date. */
struct profile_guesses {
    uint16_t modules[64];
    uint16_t tasks[16];
};

struct profile {
    struct intern modules;
    struct intern tasks;
    struct intern stacks;
    struct intern rows;
    uint32_t *samples; /* for each row */
    uint64_t *weights;
    uint64_t *reads; /* read_count for each row */
    uint32_t read_count;
    uint32_t total;
    uint32_t last_row;             /* that a sample was added to */
    uint64_t generation;           /* see profile_next_generation */
    uint64_t period;               /* that all samples had, or 0 */
    struct sample_stream *streams; /* the owner describes them */
    uint32_t stream_count;
    uint16_t sole_stream; /* unless it is 0, no other is to be sealed */
    bool in_incident;
    uint8_t young[64]; /* by a hash of their name: the tasks of young processes that have a pid */
    /* No row need use these. They are listed so that the collector asks for their symbols. */
    uint16_t kept_modules[PROFILE_KEPT_MODULES];
    size_t kept_module_count;
    struct branch_table branches; /* it has no room until it is given some */
    struct profile_guesses guesses;
};

void profile_init(struct profile *profile, struct arena *arena, uint32_t rows, uint32_t read_count,
                  uint32_t streams);
void profile_clear(struct profile *profile);

/* False if a table is full. An empty profile has room for any sample. */
bool profile_add(struct profile *profile, const struct attributed_sample *sample, uint16_t stream);

/* For the keys of branches. Both are false if a table is full. */
bool profile_add_task(struct profile *profile, const struct attributed_sample *sample, uint16_t stream,
                      uint32_t *task);
bool profile_add_frame(struct profile *profile, struct frame frame, profile_frame *added);

/* Gives the target that row, with these counts and no reads. False if a table is full. */
bool profile_copy_row(struct profile *target, const struct profile *source, uint32_t row, uint32_t samples,
                      uint64_t weight);

/* Has the batch list a module, if there is room. */
void profile_keep_module(struct profile *profile, const struct code *code);

/* Call it when a sample like an earlier one may belong in another row. */
static inline void profile_next_generation(struct profile *profile)
{
    profile->generation++;
}

/* For a sample that reads no counters, and is known to belong in a row of this generation. */
static inline bool profile_add_again(struct profile *profile, uint32_t row, uint64_t period)
{
    if (profile->total == PROFILE_SAMPLES_MAX || row >= profile->rows.count)
        return false;
    profile->samples[row]++;
    profile->weights[row] += period;
    profile->period = profile->period == period ? period : 0;
    profile->total++;
    return true;
}

static inline uint16_t profile_task_stream(const struct profile *profile, uint32_t task)
{
    return ((const struct profile_task *)intern_key(&profile->tasks, task))->stream;
}

static inline const char *profile_task_process(const struct profile_task *task)
{
    return task->cgroup + strlen(task->cgroup) + 1;
}

static inline uint32_t profile_frame_module(profile_frame frame)
{
    return (uint32_t)(frame >> PROFILE_OFFSET_BITS);
}

static inline int64_t profile_frame_offset(profile_frame frame)
{
    return (int64_t)(frame & ((UINT64_C(1) << PROFILE_OFFSET_BITS) - 1));
}
