/* The spool's files. A segment holds batches of one run and one kind, back to back, as --output writes them.
 * Its name gives its turn and its rank, and nothing that is needed to read it. docs/operation.md has the
 * format. Failures are a negative errno. */
#pragma once

#include "common/batch.h"

/* By rank: the first kind is the first to go when the spool is full. */
enum segment_kind {
    SEGMENT_REFUSED, /* set aside, and never sent again */
    SEGMENT_SAMPLES,
    SEGMENT_SYMBOLS,
    SEGMENT_RUN, /* a run's closing batch, one that is spared to stand for the rest, or an incident's */
    SEGMENT_PROGRAMS,
    SEGMENT_EVENTS,
    SEGMENT_KINDS,
};

#define SEGMENT_NUMBER_MAX (UINT64_C(1) << 62)

struct segment {
    uint64_t number; /* from 1; 0 stands for no segment */
    uint32_t run_tag;
    enum segment_kind kind;
    uint64_t size;
    uint64_t disk_bytes;
};

uint32_t segment_run_tag(const uint8_t run[BATCH_RUN_BYTES]);

/* Visits the folder's segments, in no order. Other files are left alone. */
typedef void segment_visitor(void *context, const struct segment *segment);
int segment_list(int folder_fd, segment_visitor *visit, void *context);

/* Returns a descriptor for reading, and brings the segment's size up to date. */
int segment_open(int folder_fd, struct segment *segment);

/* A whole batch, or damage that reaches up to the next header. */
struct segment_part {
    uint64_t size; /* at least 1 */
    bool whole;
    struct batch_header header; /* of damage: what it claims, or zeros */
};

/* The offset must lie within the segment. Bytes that the disk has lost count as damage. */
int segment_read(int fd, const struct segment *segment, uint64_t offset, struct segment_part *part);

/* Makes the file if the segment's size is 0. The batch is durable when this returns 0, and otherwise it is
 * taken out again. */
int segment_append(int folder_fd, const struct segment *segment, const uint8_t *batch, size_t size);

int segment_change_kind(int folder_fd, struct segment *segment, enum segment_kind kind);
int segment_cut(int folder_fd, const struct segment *segment, uint64_t size);
int segment_remove(int folder_fd, const struct segment *segment);

/* Makes an open segment, and its name, durable. */
int segment_sync(int folder_fd, int fd);
