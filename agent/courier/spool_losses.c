#include "agent/courier/spool_losses.h"

#include <errno.h>
#include <unistd.h>

#include "agent/courier/survey.h"

void spool_count_damage(struct spool *spool, const struct segment *segment, const struct batch_header *claim)
{
    spool->ledger->spool.damaged++;
    if (segment->kind == SEGMENT_SYMBOLS)
        spool->ledger->spool.table_count = 0;
    /* This run's losses need no claim: they are what is unaccounted for once the spool is empty. */
    if (segment->run_tag != segment_run_tag(spool->ledger->run))
        spool->ledger->classes[claim->class].earlier_dropped[DROP_SPOOL_DAMAGED] += claim->items;
}

void spool_count_shrinkage(struct spool *spool, const struct segment *segment)
{
    const struct spool_ledger *books = &spool->ledger->spool;
    if (!segment->size || (segment->number == books->segment && books->offset > segment->size))
        spool_count_damage(spool, segment, &(struct batch_header){0});
}

static void count_evicted(struct spool *spool, int fd, const struct segment *segment, uint64_t from,
                          uint64_t to)
{
    struct segment_part part;
    for (uint64_t at = from; at < to && segment_read(fd, segment, at, &part) == 0; at += part.size) {
        spool->ledger->spool.evicted += part.whole;
        if (part.whole)
            ledger_drop_spooled(spool->ledger, &part.header, DROP_SPOOL_FULL);
        else
            spool_count_damage(spool, segment, &part.header);
    }
}

struct witness_search {
    const struct spool *spool;
    const struct segment *victim;
    bool found;
};

/* Looks for another segment of the victim's run that starts with a whole batch of measurements. Its writer
 * may have been killed before it synced that. */
static void seek_witness(void *context, const struct segment *listed)
{
    struct witness_search *search = context;
    struct segment segment = *listed;
    struct segment_part first;
    if (search->found || segment.run_tag != search->victim->run_tag ||
        segment.number == search->victim->number ||
        (segment.kind != SEGMENT_SAMPLES && segment.kind != SEGMENT_RUN))
        return;
    int fd = segment_open(search->spool->folder_fd, &segment);
    if (fd < 0)
        return;
    search->found = segment.size && segment_read(fd, &segment, 0, &first) == 0 && first.whole &&
                    segment_sync(search->spool->folder_fd, fd) == 0;
    close(fd);
}

/* A run of which nothing arrived could not even show as a gap, so its last segment leaves one batch behind.
 * Returns that batch's size, 0 if none is to be spared, or a negative errno. */
static int64_t bytes_to_spare(struct spool *spool, int fd, const struct segment *victim)
{
    struct witness_search search = {spool, victim, false};
    struct segment_part first;
    if (victim->kind != SEGMENT_SAMPLES || !victim->size || spool_done_with(spool, victim))
        return 0;
    int result = segment_list(spool->folder_fd, seek_witness, &search);
    if (result < 0 || search.found || (result = segment_read(fd, victim, 0, &first)) < 0)
        return result;
    return first.whole ? (int64_t)first.size : 0;
}

static int evict_open(struct spool *spool, int fd, struct segment *victim)
{
    int64_t spared = bytes_to_spare(spool, fd, victim);
    if (spared < 0)
        return (int)spared;
    int result = spared ? segment_change_kind(spool->folder_fd, victim, SEGMENT_RUN)
                        : segment_remove(spool->folder_fd, victim);
    if (result < 0)
        return result;
    spool_count_shrinkage(spool, victim);
    count_evicted(spool, fd, victim, GREATER((uint64_t)spared, spool_done_with(spool, victim)), victim->size);
    if (!spared || segment_cut(spool->folder_fd, victim, (uint64_t)spared) == 0)
        return 0;
    count_evicted(spool, fd, victim, 0, (uint64_t)spared);
    return segment_remove(spool->folder_fd, victim);
}

int spool_evict(struct spool *spool, struct segment victim)
{
    if (victim.kind == SEGMENT_REFUSED) /* counted when it was refused */
        return segment_remove(spool->folder_fd, &victim);
    if (victim.kind == SEGMENT_SYMBOLS)
        spool->ledger->spool.table_count = 0;
    if (victim.number == spool->reading.number) {
        spool->reading.number = 0;
        spool->has_oldest = false;
    }
    int fd = segment_open(spool->folder_fd, &victim);
    if (fd == -EACCES || fd == -ENOENT) {
        spool_count_damage(spool, &victim, &(struct batch_header){0});
        return segment_remove(spool->folder_fd, &victim);
    }
    if (fd < 0)
        return fd;
    int result = evict_open(spool, fd, &victim);
    close(fd);
    return result;
}
