#include "agent/courier/spool.h"

#include <errno.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "agent/courier/spool_losses.h"
#include "agent/courier/survey.h"
#include "common/log.h"

/* Left to the box: this much of the disk, or a sixteenth of a small one. */
#define DISK_RESERVE_BYTES MIB

enum {
    SPARE_BLOCKS = 2 /* the folder can grow by that much with one new name */
};

static void publish(struct spool *spool, const struct survey *survey)
{
    struct spool_ledger *books = &spool->ledger->spool;
    uint64_t share = spool_share_bytes(spool, SEGMENT_SYMBOLS);
    if (!survey->kind_bytes[SEGMENT_SYMBOLS])
        books->table_count = 0;
    if (!survey->next.number)
        ledger_write_off_spooled(spool->ledger);
    books->table_room_bytes = share - LESSER(survey->kind_bytes[SEGMENT_SYMBOLS], share);
    books->disk_bytes = survey->highest ? survey->disk_bytes : 0;
    books->waiting_bytes = survey->waiting_bytes;
}

static void note_table(struct spool *spool, const struct batch_header *header)
{
    struct spool_ledger *books = &spool->ledger->spool;
    if (header->class != BATCH_SYMBOLS || !(header->flags & BATCH_TABLE_END) ||
        books->table_count == COUNT_OF(books->table_keys))
        return;
    books->table_keys[books->table_count] = header->table_key;
    books->table_count++;
}

static void note_tables(void *context, const struct segment *listed)
{
    struct spool *spool = context;
    struct segment segment = *listed;
    struct segment_part part;
    int fd = segment.kind == SEGMENT_SYMBOLS ? segment_open(spool->folder_fd, &segment) : -1;
    if (fd < 0)
        return;
    for (uint64_t at = 0; at < segment.size && segment_read(fd, &segment, at, &part) == 0; at += part.size)
        if (part.whole)
            note_table(spool, &part.header);
    close(fd);
}

void spool_start(struct spool *spool, int folder_fd, uint64_t cap_bytes, struct ledger *ledger)
{
    *spool = (struct spool){.folder_fd = folder_fd, .cap_bytes = cap_bytes, .ledger = ledger};
    if (!cap_bytes)
        return;
    /* A network file system's block is the size of a transfer, not of what it allocates. */
    struct statfs disk;
    spool->block_bytes = (uint64_t)getpagesize();
    if (fstatfs(folder_fd, &disk) == 0 && disk.f_bsize > 0)
        spool->block_bytes = LESSER((uint64_t)disk.f_bsize, spool->block_bytes);
    ledger->spool.table_count = 0;
    segment_list(folder_fd, note_tables, spool);
    struct survey survey;
    if (survey_take(spool, &survey) == 0)
        publish(spool, &survey);
    else
        ledger->spool.waiting_bytes = 1; /* so that the folder is tried again */
}

static bool disk_has_room(const struct spool *spool, uint64_t bytes)
{
    struct statfs disk;
    if (!bytes || fstatfs(spool->folder_fd, &disk) < 0 || !disk.f_blocks)
        return true;
    uint64_t block = (uint64_t)disk.f_bsize;
    return disk.f_bavail * block >= bytes + LESSER(disk.f_blocks * block / 16, DISK_RESERVE_BYTES);
}

static int append(struct spool *spool, enum segment_kind kind, const struct batch_header *header,
                  const uint8_t *batch)
{
    size_t size = batch_bytes(header);
    for (;;) {
        struct survey survey;
        int result = survey_take(spool, &survey);
        if (result < 0)
            return result;
        publish(spool, &survey);
        struct segment target = survey_target(&survey, kind, segment_run_tag(header->run), size);
        uint64_t growth =
            round_up(target.size + size, spool->block_bytes) - round_up(target.size, spool->block_bytes);
        uint64_t total = survey.disk_bytes + growth + SPARE_BLOCKS * spool->block_bytes;
        if ((kind == SEGMENT_REFUSED || kind == SEGMENT_SYMBOLS) &&
            survey.kind_bytes[kind] + growth > spool_share_bytes(spool, kind))
            return SPOOL_NO_ROOM;
        if (total > spool->cap_bytes) {
            const struct segment *victim = survey_victim(&survey, kind, total - spool->cap_bytes);
            if (!victim || (result = spool_evict(spool, *victim)) < 0)
                return victim ? result : SPOOL_NO_ROOM;
            continue;
        }
        if (target.number > SEGMENT_NUMBER_MAX || !disk_has_room(spool, growth))
            return -ENOSPC;
        if ((result = segment_append(spool->folder_fd, &target, batch, size)) < 0)
            return result;
        target.size += size;
        spool->writing[kind] = target;
        struct spool_ledger *books = &spool->ledger->spool;
        books->disk_bytes = survey.disk_bytes + growth;
        books->waiting_bytes += kind == SEGMENT_REFUSED ? 0 : size;
        books->table_room_bytes -= kind == SEGMENT_SYMBOLS ? growth : 0;
        return SPOOL_KEPT;
    }
}

int spool_append(struct spool *spool, const struct batch_header *header, const uint8_t *batch)
{
    static const enum segment_kind kinds[BATCH_CLASSES] = {[BATCH_MEASUREMENTS] = SEGMENT_SAMPLES,
                                                           [BATCH_EVENTS] = SEGMENT_EVENTS,
                                                           [BATCH_SYMBOLS] = SEGMENT_SYMBOLS,
                                                           [BATCH_PROGRAMS] = SEGMENT_PROGRAMS};
    int result =
        append(spool, header->flags & (BATCH_CLOSING | BATCH_INCIDENT) ? SEGMENT_RUN : kinds[header->class],
               header, batch);
    if (result == SPOOL_KEPT)
        note_table(spool, header);
    return result;
}

void spool_set_aside(struct spool *spool, const struct batch_header *header, const uint8_t *batch)
{
    if (spool->cap_bytes)
        append(spool, SEGMENT_REFUSED, header, batch);
}

static void move_to(struct spool *spool, uint64_t number)
{
    spool->ledger->spool.offset = 0;
    spool->ledger->spool.segment = number;
}

void spool_pass_over(struct spool *spool)
{
    move_to(spool, spool->reading.number + 1);
    spool->reading.number = 0;
    spool->has_oldest = false;
}

/* Stops at a whole batch, or removes the segment. One that cannot be removed is sent again by the next run.
 */
static int search_segment(struct spool *spool, int fd)
{
    struct spool_ledger *books = &spool->ledger->spool;
    struct segment_part part;
    spool_count_shrinkage(spool, &spool->reading);
    for (; books->offset < spool->reading.size; books->offset += part.size) {
        int result = segment_read(fd, &spool->reading, books->offset, &part);
        spool->oldest = part.header;
        spool->has_oldest = part.whole;
        if (result < 0 || part.whole)
            return result;
        spool_count_damage(spool, &spool->reading, &part.header);
    }
    segment_remove(spool->folder_fd, &spool->reading);
    spool_pass_over(spool);
    return 0;
}

static int find_segment(struct spool *spool)
{
    struct survey survey;
    int result = survey_take(spool, &survey);
    if (result < 0)
        return result;
    publish(spool, &survey);
    spool->reading = survey.next;
    if (survey.next.number && survey.next.number != spool->ledger->spool.segment)
        move_to(spool, survey.next.number);
    return 0;
}

int spool_find_oldest(struct spool *spool)
{
    int result = 0;
    while (result == 0 && !spool->has_oldest) {
        if (!spool->reading.number && ((result = find_segment(spool)) < 0 || !spool->reading.number))
            break;
        int fd = segment_open(spool->folder_fd, &spool->reading);
        if (fd == -EACCES)
            log_warning("the courier's user may not read one of the spool's files, so it is left there");
        if (fd == -EACCES || fd == -ENOENT) {
            spool_pass_over(spool);
        } else if ((result = LESSER(fd, 0)) == 0) {
            result = search_segment(spool, fd);
            close(fd);
        }
    }
    return result;
}

int spool_load_oldest(struct spool *spool, uint8_t *batch)
{
    struct error ignored;
    size_t size = batch_bytes(&spool->oldest);
    int fd = segment_open(spool->folder_fd, &spool->reading);
    int result = LESSER(fd, 0);
    if (fd >= 0) {
        struct batch_header header;
        if (pread(fd, batch, size, (off_t)spool->ledger->spool.offset) != (ssize_t)size ||
            batch_check(&header, batch, size, &ignored) < 0 || header.checksum != spool->oldest.checksum)
            result = -EIO;
        close(fd);
    }
    spool->has_oldest = result == 0;
    return result;
}

void spool_pop(struct spool *spool)
{
    struct spool_ledger *books = &spool->ledger->spool;
    size_t size = batch_bytes(&spool->oldest);
    books->offset += size;
    /* Only a look at the folder may say that nothing waits. */
    books->waiting_bytes -= LESSER(size, books->waiting_bytes - 1);
    spool->has_oldest = false;
    spool_find_oldest(spool);
}
