#include "agent/courier/spool.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "common/log.h"

/* Left to the box: this much of the disk, or a sixteenth of a small one. */
#define DISK_RESERVE_BYTES MIB
#define SEGMENT_BYTES (64 * KIB)

enum {
    SPARE_BLOCKS = 2 /* the folder can grow by that much with one new name */
};

/* The part of the cap that a kind may take, as a divisor. */
static const unsigned shares[SEGMENT_KINDS] = {
    [SEGMENT_REFUSED] = 16, [SEGMENT_SAMPLES] = 1,  [SEGMENT_SYMBOLS] = 4,
    [SEGMENT_RUN] = 8,      [SEGMENT_PROGRAMS] = 1, [SEGMENT_EVENTS] = 1,
};

/* What the folder holds. */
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

static uint64_t share_of(const struct spool *spool, enum segment_kind kind)
{
    return spool->cap_bytes / shares[kind];
}

/* How much of the segment has been dealt with. */
static uint64_t done_with(const struct spool *spool, const struct segment *segment)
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
        survey->waiting_bytes += GREATER(segment->size - done_with(spool, segment), 1);
    }
    if (segment->number == writing->number && segment->size == writing->size)
        survey->writable[segment->kind] = waits || segment->kind == SEGMENT_REFUSED;
}

static int take_survey(const struct spool *spool, struct survey *survey)
{
    struct stat folder;
    if (fstat(spool->folder_fd, &folder) < 0)
        return error_code(errno);
    *survey = (struct survey){.spool = spool, .disk_bytes = (uint64_t)folder.st_blocks * 512};
    return segment_list(spool->folder_fd, survey_segment, survey);
}

static void publish(struct spool *spool, const struct survey *survey)
{
    struct spool_ledger *books = &spool->ledger->spool;
    uint64_t share = share_of(spool, SEGMENT_SYMBOLS);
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
    if (take_survey(spool, &survey) == 0)
        publish(spool, &survey);
    else
        ledger->spool.waiting_bytes = 1; /* so that the folder is tried again */
}

static void count_damage(struct spool *spool, const struct segment *segment, const struct batch_header *claim)
{
    spool->ledger->spool.damaged++;
    if (segment->kind == SEGMENT_SYMBOLS)
        spool->ledger->spool.table_count = 0;
    /* This run's losses need no claim: they are what is unaccounted for once the spool is empty. */
    if (segment->run_tag != segment_run_tag(spool->ledger->run))
        spool->ledger->classes[claim->class].earlier_dropped[DROP_SPOOL_DAMAGED] += claim->items;
}

/* A file that is empty, or has been cut short of what was read of it, has no damaged part to show for that.
 */
static void count_shrinkage(struct spool *spool, const struct segment *segment)
{
    const struct spool_ledger *books = &spool->ledger->spool;
    if (!segment->size || (segment->number == books->segment && books->offset > segment->size))
        count_damage(spool, segment, &(struct batch_header){0});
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
            count_damage(spool, segment, &part.header);
    }
}

struct witness_search {
    const struct spool *spool;
    const struct segment *victim;
    bool found;
};

/* Looks for another segment of the victim's run that starts with a whole batch of measurements. */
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
    search->found = segment.size && segment_read(fd, &segment, 0, &first) == 0 && first.whole;
    close(fd);
}

/* A run of which nothing arrived could not even show as a gap, so its last segment leaves one batch behind.
 * Returns that batch's size, 0 if none is to be spared, or a negative errno. */
static int64_t bytes_to_spare(struct spool *spool, int fd, const struct segment *victim)
{
    struct witness_search search = {spool, victim, false};
    struct segment_part first;
    if (victim->kind != SEGMENT_SAMPLES || !victim->size || done_with(spool, victim))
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
    count_shrinkage(spool, victim);
    count_evicted(spool, fd, victim, GREATER((uint64_t)spared, done_with(spool, victim)), victim->size);
    if (!spared || segment_cut(spool->folder_fd, victim, (uint64_t)spared) == 0)
        return 0;
    count_evicted(spool, fd, victim, 0, (uint64_t)spared);
    return segment_remove(spool->folder_fd, victim);
}

static int evict(struct spool *spool, struct segment victim)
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
        count_damage(spool, &victim, &(struct batch_header){0});
        return segment_remove(spool->folder_fd, &victim);
    }
    if (fd < 0)
        return fd;
    int result = evict_open(spool, fd, &victim);
    close(fd);
    return result;
}

/* NULL if dropping all that may be dropped would not free that much. */
static const struct segment *choose_victim(const struct survey *survey, enum segment_kind incoming,
                                           uint64_t needed_bytes)
{
    if (incoming == SEGMENT_REFUSED)
        return NULL;
    uint64_t runs = survey->kind_bytes[SEGMENT_RUN];
    uint64_t surplus = runs - LESSER(runs, share_of(survey->spool, SEGMENT_RUN));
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
static struct segment choose_target(const struct survey *survey, enum segment_kind kind, uint32_t run_tag,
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
        int result = take_survey(spool, &survey);
        if (result < 0)
            return result;
        publish(spool, &survey);
        struct segment target = choose_target(&survey, kind, segment_run_tag(header->run), size);
        uint64_t growth =
            round_up(target.size + size, spool->block_bytes) - round_up(target.size, spool->block_bytes);
        uint64_t total = survey.disk_bytes + growth + SPARE_BLOCKS * spool->block_bytes;
        if ((kind == SEGMENT_REFUSED || kind == SEGMENT_SYMBOLS) &&
            survey.kind_bytes[kind] + growth > share_of(spool, kind))
            return SPOOL_NO_ROOM;
        if (total > spool->cap_bytes) {
            const struct segment *victim = choose_victim(&survey, kind, total - spool->cap_bytes);
            if (!victim || (result = evict(spool, *victim)) < 0)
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
        append(spool, header->flags & BATCH_CLOSING ? SEGMENT_RUN : kinds[header->class], header, batch);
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
    count_shrinkage(spool, &spool->reading);
    for (; books->offset < spool->reading.size; books->offset += part.size) {
        int result = segment_read(fd, &spool->reading, books->offset, &part);
        spool->oldest = part.header;
        spool->has_oldest = part.whole;
        if (result < 0 || part.whole)
            return result;
        count_damage(spool, &spool->reading, &part.header);
    }
    segment_remove(spool->folder_fd, &spool->reading);
    spool_pass_over(spool);
    return 0;
}

static int find_segment(struct spool *spool)
{
    struct survey survey;
    int result = take_survey(spool, &survey);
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
