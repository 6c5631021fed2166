/* A look at the spool's folder, and what follows from it: where a batch goes, and what makes room for it. */
#pragma once

#include "agent/courier/spool.h"

struct survey {
    const struct spool *spool;
    uint64_t disk_bytes;
    uint64_t kind_bytes[SEGMENT_KINDS];
    struct segment oldest[SEGMENT_KINDS];
    bool writable[SEGMENT_KINDS]; /* the segment being written is as it was left */
    struct segment next;          /* to be sent */
    uint64_t waiting_bytes;
    uint64_t highest;
};

int survey_take(const struct spool *spool, struct survey *survey);

/* The segment for a batch of that size: the one being written, or a new one with a size of 0. */
struct segment survey_target(const struct survey *survey, enum segment_kind kind, uint32_t run_tag,
                             size_t size);

/* The segment to drop first. NULL if dropping all that may be dropped would not free that much. */
const struct segment *survey_victim(const struct survey *survey, enum segment_kind incoming,
                                    uint64_t needed_bytes);

/* The part of the cap that a kind may take. */
uint64_t spool_share_bytes(const struct spool *spool, enum segment_kind kind);

/* How much of the segment has been dealt with. */
uint64_t spool_done_with(const struct spool *spool, const struct segment *segment);
