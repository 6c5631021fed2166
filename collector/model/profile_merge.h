/* Adds profiles up without naming them, and gives the sum back as profiles in the wire's form. Frames stay a
 * module and an offset, so a table that arrives later still names them. */
#pragma once

#include "collector/base/dictionary.h"
#include "collector/model/columns.h"

/* A stack is the number of its leaf in `frames` plus 1, or 0 if it is empty. */
struct merged_frame {
    uint64_t offset;
    uint32_t caller; /* the stack above it */
    uint32_t module;
};

/* The key of a row. */
struct merged_row {
    uint32_t kind;
    uint32_t task;
    uint32_t user_stack;
    uint32_t kernel_stack;
    uint32_t cpu;
    uint32_t step; /* a number in `steps` */
};

struct merged_branch {
    uint64_t from_offset;
    uint64_t to_offset;
    uint32_t kind;
    uint32_t task;
    uint32_t from_module;
    uint32_t to_module;
    uint32_t cpu;
    uint32_t is_run;
    uint64_t spill; /* sums that outgrow the wire's 32 bits go on in another item */
};

/* Messages, numbered by their encoding. */
struct messages {
    const ProtobufCMessageDescriptor *type;
    struct dictionary encoded; /* the value is the decoded message */
    struct buffer scratch;
};

void messages_init(struct messages *messages, const ProtobufCMessageDescriptor *type);
void messages_free(struct messages *messages);
uint32_t messages_add(struct messages *messages, const ProtobufCMessage *message);
/* INTERN_FULL if the bytes are no such message. */
uint32_t messages_add_encoded(struct messages *messages, WireBytes encoded);
void *messages_get(const struct messages *messages, uint32_t number);

struct profile_merge {
    struct messages modules;
    struct messages tasks;
    struct messages kinds; /* profiles that have only what says how to read their rows */
    struct dictionary steps;
    struct dictionary frames;
    struct dictionary rows;
    struct dictionary reads; /* by a row's number, for the few that have any */
    struct dictionary branches;
    bool drops_pids;
    uint32_t namesakes_max;
    struct dictionary namesakes;
    struct buffer scratch;
};

enum merge_content {
    MERGE_KERNEL_STACKS, /* samples, without their user stacks */
    MERGE_SAMPLES,
    MERGE_ALL, /* branches too */
};

void profile_merge_init(struct profile_merge *merge);
void profile_merge_free(struct profile_merge *merge);

/* Only so many processes of one name keep their pids, or a day's short-lived ones would never add up. */
void profile_merge_bound_pids(struct profile_merge *merge, uint32_t namesakes_max);
size_t profile_merge_bytes(const struct profile_merge *merge);

/* Takes a profile that has been validated. Rows with different times stay apart. */
void profile_merge_add(struct profile_merge *merge, const WireProfile *profile, enum merge_content content,
                       int64_t time_ns);

/* The same, piece by piece. */
uint32_t profile_merge_step(struct profile_merge *merge, int64_t time_ns);
uint32_t profile_merge_call(struct profile_merge *merge, uint32_t caller, uint32_t module, uint64_t offset);
void profile_merge_row(struct profile_merge *merge, const struct merged_row *row,
                       const struct sample_counts *counts);

struct sample_counts profile_merge_counts(const struct profile_merge *merge, uint32_t row);

static inline const struct merged_frame *profile_merge_leaf(const struct profile_merge *merge, uint32_t stack)
{
    return dictionary_key(&merge->frames, stack - 1);
}

/* Each part is within the limits of a batch, and lasts until the visitor returns; false stops them. */
typedef bool profile_part_visitor(void *context, const WireProfile *part, int64_t time_ns);
bool profile_merge_parts(const struct profile_merge *merge, profile_part_visitor *visit, void *context);
