#include "agent/courier/survey.h"

#include <errno.h>
#include <sys/stat.h>

#define SEGMENT_BYTES (64 * KIB)

/* Divisors of the cap. */
static const unsigned shares[SEGMENT_KINDS] = {
    [SEGMENT_REFUSED] = 16, [SEGMENT_SAMPLES] = 1,  [SEGMENT_SYMBOLS] = 4,
    [SEGMENT_RUN] = 8,      [SEGMENT_PROGRAMS] = 1, [SEGMENT_EVENTS] = 1,
};

uint64_t spool_share_bytes(const struct spool *spool, enum segment_kind kind)
{
    return spool->cap_bytes / shares[kind];
}

uint64_t spool_done_with(const struct spool *spool, const struct segment *segment)
{
    const struct spool_ledger *books = &spool->ledger->spool;
    return segment->number == books->segment ? LESSER(books->offset, segment->size) : 0;
}

static void keep_older(struct segment *kept, const struct segment *segment)
{
    if (!kept->number || segment->number < kept->number)
        *kept = *segment;
}

static void survey_segment(void *context, const struct segment *segment)
{
    struct survey *survey = context;
    const struct spool *spool = survey->spool;
    const struct segment *writing = &spool->writing[segment->kind];
    uint64_t bytes = GREATER(segment->disk_bytes, round_up(GREATER(segment->size, 1), spool->block_bytes));
    survey->disk_bytes += bytes;
    survey->kind_bytes[segment->kind] += bytes;
    survey->highest = GREATER(survey->highest, segment->number);
    keep_older(&survey->oldest[segment->kind], segment);
    bool waits = segment->kind != SEGMENT_REFUSED && segment->number >= spool->ledger->spool.segment;
    if (waits) {
        keep_older(&survey->next, segment);
        survey->waiting_bytes += GREATER(segment->size - spool_done_with(spool, segment), 1);
    }
    if (segment->number == writing->number && segment->size == writing->size)
        survey->writable[segment->kind] = waits || segment->kind == SEGMENT_REFUSED;
}

int survey_take(const struct spool *spool, struct survey *survey)
{
    struct stat folder;
    if (fstat(spool->folder_fd, &folder) < 0)
        return error_code(errno);
    *survey = (struct survey){.spool = spool, .disk_bytes = (uint64_t)folder.st_blocks * 512};
    return segment_list(spool->folder_fd, survey_segment, survey);
}

const struct segment *survey_victim(const struct survey *survey, enum segment_kind incoming,
                                    uint64_t needed_bytes)
{
    if (incoming == SEGMENT_REFUSED)
        return NULL;
    uint64_t runs = survey->kind_bytes[SEGMENT_RUN];
    uint64_t surplus = runs - LESSER(runs, spool_share_bytes(survey->spool, SEGMENT_RUN));
    uint64_t droppable = incoming < SEGMENT_RUN ? surplus : 0;
    const struct segment *victim = NULL;
    /* A table is of no use without its first chunk, so symbols do not displace symbols. */
    for (int kind = (int)incoming - (incoming == SEGMENT_SYMBOLS); kind >= 0; kind--) {
        droppable += survey->kind_bytes[kind];
        victim = survey->kind_bytes[kind] ? &survey->oldest[kind] : victim;
    }
    if (surplus && !survey->kind_bytes[SEGMENT_REFUSED])
        victim = &survey->oldest[SEGMENT_RUN];
    return droppable >= needed_bytes ? victim : NULL;
}

/* Small segments make the cap drop little at a time, and large ones keep a large spool's folder short. */
struct segment survey_target(const struct survey *survey, enum segment_kind kind, uint32_t run_tag,
                             size_t size)
{
    const struct spool *spool = survey->spool;
    const struct segment *writing = &spool->writing[kind];
    uint64_t most = GREATER(LESSER(spool->cap_bytes / 16, SEGMENT_BYTES), spool->cap_bytes / 512);
    if (survey->writable[kind] && writing->run_tag == run_tag && writing->size + size <= most)
        return *writing;
    uint64_t last = GREATER(survey->highest, spool->ledger->spool.segment);
    return (struct segment){.number = last + 1, .run_tag = run_tag, .kind = kind};
}
