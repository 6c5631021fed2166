/* Writes the parts of the wire's Profile, one column at a time, for a profile's rows or for its branches. */
#pragma once

#include "agent/pipeline/aggregate/profile.h"
#include "agent/pipeline/encode/sealer.h"

/* Scratch memory. */
struct profile_columns {
    uint16_t *rows;          /* the rows being written, in wire order */
    uint16_t *stacks;        /* their stacks, in wire order */
    uint16_t *stack_numbers; /* for each stack reference of a row, its number on the wire */
    uint8_t *shared;         /* for each of `stacks`, the frames that it shares with the one before */
    uint32_t *task_numbers;  /* for each task, its number on the wire plus 1, or 0 if it is not used */
    uint32_t *module_numbers;
    int64_t *last_offsets;
    uint64_t *column;
    uint32_t column_capacity;
    uint32_t row_count;
    uint32_t stack_count;
};

/* What one batch is to hold: the rows, or the branches, of one stream among those from `first` up to `end`.
 */
struct profile_slice {
    uint32_t first;
    uint32_t end;
    uint16_t stream;
};

struct column_writer {
    struct profile_columns *columns;
    struct sealer *sealer;
    const struct profile *profile;
    size_t *measured; /* if not NULL, nothing is written, and sizes are added up here */
};

void profile_columns_init(struct profile_columns *columns, struct arena *arena,
                          const struct profile *profile);

/* Appends a Profile to the open batch. `write` is called twice, and must append the same parts each time. */
void column_writer_run(struct column_writer *writer,
                       void (*write)(const struct column_writer *, const void *), const void *context);

void column_writer_append(const struct column_writer *writer, WireProfile *part);

/* Writes the modules and tasks whose numbers are not 0, and gives them their numbers on the wire. */
void column_writer_tables(const struct column_writer *writer);

/* Writes `count` values of the scratch column as the field of that name, or as its next part. */
void column_writer_column(const struct column_writer *writer, const char *field_name, size_t count);
