#include "collector/debuginfo/folder_index.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/base/threads.h"
#include "common/cursor.h"
#include "common/log.h"
#include "common/text.h"

/* A scan that is cheaper than this is made for every query. Others take at most a tenth of a core. */
#define CHEAP_SCAN_NS (20 * NS_PER_MS)
#define UNASKED_SCAN_GAP_NS (60 * NS_PER_S)

struct entry {
    uint64_t stamp;
    struct file_facts facts;
    size_t root_size;
    size_t path;
};

struct learnt {
    struct file_facts facts;
    size_t first_unit; /* in unit_ids */
};

struct build {
    struct entry richest;
    struct entry with_code;
};

struct scan {
    struct folder_index *index;
    struct folder_contents found;
    struct buffer answer;
    size_t root_size;
};

static void contents_free(struct folder_contents *contents)
{
    dictionary_free(&contents->others);
    dictionary_free(&contents->facts);
    dictionary_free(&contents->builds);
    dictionary_free(&contents->units);
    buffer_free(&contents->packages);
    buffer_free(&contents->unit_ids);
    buffer_free(&contents->paths);
}

static bool looks_like_elf(const char *path)
{
    const char *ending = strrchr(path, '.');
    if (ending && ending - path > 3 && text_after(ending - 3, ".ko.") &&
        text_list_has(".xz .gz .zst", ' ', ending))
        return true;
    char magic[SELFMAG] = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 && errno != ENOENT)
        log_warning("%s gives no names: %m", path);
    bool is_elf = fd >= 0 && read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
    if (fd >= 0)
        close(fd);
    return is_elf;
}

/* The two may be the same, so the room is made first. */
static void copy_unit_ids(struct folder_contents *found, const struct folder_contents *known,
                          const struct learnt *learnt)
{
    size_t size = learnt->facts.unit_count * sizeof(uint64_t);
    void *copy = buffer_extend(&found->unit_ids, size);
    if (known->unit_ids.bytes)
        memcpy(copy, BUFFER_ITEMS(&known->unit_ids, uint64_t) + learnt->first_unit, size);
}

/* A file is opened once for each stamp. False if there is no telling for now. A package's unit ids are
 * appended to those that the scan has found. */
static bool learn_facts(struct scan *scan, const char *path, uint64_t stamp, struct file_facts *facts)
{
    const struct folder_contents *const known[] = {&scan->index->contents, &scan->found};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (dictionary_has(&known[i]->others, &stamp, sizeof(stamp)))
            return true;
        const struct learnt *learnt = dictionary_find(&known[i]->facts, &stamp, sizeof(stamp));
        if (learnt) {
            *facts = learnt->facts;
            copy_unit_ids(&scan->found, known[i], learnt);
            return true;
        }
    }
    if (!looks_like_elf(path))
        return true;
    if (reader_link_ask(&scan->index->reader, &(struct question){.kind = ASK_FACTS, .stamp = stamp},
                        (struct question_paths){.file = path}, &scan->answer) == -EAGAIN)
        return false;
    struct cursor answer = cursor_over(scan->answer.bytes, scan->answer.size);
    cursor_read(&answer, facts, sizeof(*facts));
    facts->unit_count = (uint32_t)(answer.left / sizeof(uint64_t));
    buffer_append(&scan->found.unit_ids, answer.at, facts->unit_count * sizeof(uint64_t));
    if (answer.failed)
        log_warning("%s gives no names: it is damaged, or still being written", path);
    return true;
}

/* Ties go by path, so that the choice does not depend on the order of a folder's entries. */
static bool outranks(const struct scan *scan, const struct entry *entry, const struct entry *other)
{
    const char *paths = (const char *)scan->found.paths.bytes;
    if (!other->stamp || entry->facts.grade != other->facts.grade)
        return entry->facts.grade >= other->facts.grade;
    return strcmp(paths + entry->path, paths + other->path) < 0;
}

static void add_build(struct scan *scan, const struct build_id *id, const struct entry *entry)
{
    if (!id->size)
        return;
    struct build *build = dictionary_entry(&scan->found.builds, id->bytes, id->size, NULL);
    if (outranks(scan, entry, &build->richest))
        build->richest = *entry;
    if (entry->facts.has_code && outranks(scan, entry, &build->with_code))
        build->with_code = *entry;
}

/* A unit's id is a hash of its content, so any package that has it will do. */
static void add_package(struct folder_contents *found, const struct entry *entry, size_t first_unit)
{
    uint32_t number = (uint32_t)BUFFER_COUNT(&found->packages, struct entry);
    *BUFFER_PUSH(&found->packages, struct entry) = *entry;
    const uint64_t *ids = BUFFER_ITEMS(&found->unit_ids, uint64_t) + first_unit;
    for (size_t i = 0; i < entry->facts.unit_count; i++)
        *(uint32_t *)dictionary_entry(&found->units, &ids[i], sizeof(*ids), NULL) = number;
}

static void add_file(struct scan *scan, const char *path, const struct stat *status)
{
    struct folder_contents *found = &scan->found;
    struct entry entry = {
        .stamp = file_stamp(status), .root_size = scan->root_size, .path = found->paths.size};
    size_t first_unit = BUFFER_COUNT(&found->unit_ids, uint64_t);
    if (!S_ISREG(status->st_mode) || status->st_size < (off_t)sizeof(Elf32_Ehdr) ||
        !learn_facts(scan, path, entry.stamp, &entry.facts))
        return;
    if (!entry.facts.id.size && !entry.facts.unit_count) {
        dictionary_add(&found->others, &entry.stamp, sizeof(entry.stamp), NULL);
        return;
    }
    *(struct learnt *)dictionary_entry(&found->facts, &entry.stamp, sizeof(entry.stamp), NULL) =
        (struct learnt){entry.facts, first_unit};
    buffer_append(&found->paths, path, strlen(path) + 1);
    add_build(scan, &entry.facts.id, &entry);
    for (size_t i = 0; i < OTHER_IDS_MAX; i++)
        add_build(scan, &entry.facts.other_ids[i], &entry);
    if (entry.facts.unit_count)
        add_package(found, &entry, first_unit);
}

static void warn_once(struct scan *scan, const FTSENT *entry)
{
    uint64_t key = hash_bytes(0, entry->fts_path, entry->fts_pathlen);
    if (!dictionary_has(&scan->index->contents.others, &key, sizeof(key)))
        log_warning("%s gives no names: %s", entry->fts_path, strerror(entry->fts_errno));
    dictionary_add(&scan->found.others, &key, sizeof(key), NULL);
}

/* A link to a folder is followed only at the top: a firmware's root file system has some that lead to /. */
static void scan_folder(struct scan *scan, const char *folder)
{
    FTS *walk = fts_open((char *[]){(char *)folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    scan->root_size = strlen(folder);
    struct stat target;
    for (FTSENT *entry; walk && !scan->index->stopping && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F)
            add_file(scan, entry->fts_path, entry->fts_statp);
        if (entry->fts_info == FTS_DNR || (entry->fts_info == FTS_NS && entry->fts_level == FTS_ROOTLEVEL))
            warn_once(scan, entry);
        if (entry->fts_info != FTS_SL || stat(entry->fts_path, &target) < 0)
            continue;
        if (S_ISDIR(target.st_mode) && entry->fts_level == FTS_ROOTLEVEL + 1)
            fts_set(walk, entry, FTS_FOLLOW);
        else
            add_file(scan, entry->fts_path, &target);
    }
    if (walk)
        fts_close(walk);
}

/* Called with the lock, which it gives up meanwhile. Only this thread changes the contents. */
static void scan_folders(struct folder_index *index)
{
    struct scan scan = {.index = index,
                        .found = {.facts.value_size = sizeof(struct learnt),
                                  .units.value_size = sizeof(uint32_t),
                                  .builds.value_size = sizeof(struct build)}};
    index->scans_begun++;
    pthread_mutex_unlock(&index->lock);
    int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (size_t i = 0; i < index->folder_count; i++)
        scan_folder(&scan, index->folders[i]);
    reader_link_close(&index->reader);
    buffer_free(&scan.answer);
    pthread_mutex_lock(&index->lock);
    contents_free(&index->contents);
    index->contents = scan.found;
    index->scan_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    index->scanned_ns = monotonic_ns();
    index->scans_ended++;
    pthread_cond_broadcast(&index->changed);
}

static void *keep_current(void *context)
{
    struct folder_index *index = context;
    pthread_mutex_lock(&index->lock);
    while (!index->stopping) {
        int64_t due_ns = index->scanned_ns + GREATER(UNASKED_SCAN_GAP_NS, 100 * index->scan_cpu_ns);
        if (index->scans_wanted > index->scans_begun || !wait_until(&index->changed, &index->lock, due_ns))
            scan_folders(index);
    }
    pthread_mutex_unlock(&index->lock);
    return NULL;
}

int folder_index_start(struct folder_index *index, const char *const *folders, size_t count)
{
    *index = (struct folder_index){.folders = folders,
                                   .folder_count = count,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .changed = PTHREAD_COND_INITIALIZER,
                                   .scans_wanted = 1};
    int code = count ? pthread_create(&index->thread, NULL, keep_current, index) : 0;
    if (code)
        index->folder_count = 0;
    return code;
}

void folder_index_stop(struct folder_index *index)
{
    if (!index->folder_count)
        return;
    pthread_mutex_lock(&index->lock);
    index->stopping = true;
    pthread_cond_broadcast(&index->changed);
    pthread_mutex_unlock(&index->lock);
    pthread_join(index->thread, NULL);
    contents_free(&index->contents);
}

void folder_index_refresh(struct folder_index *index, int64_t deadline_ns)
{
    if (!index->folder_count)
        return;
    pthread_mutex_lock(&index->lock);
    bool overdue = index->scans_begun == index->scans_ended &&
                   monotonic_ns() - index->scanned_ns > 10 * index->scan_cpu_ns;
    if (index->scans_ended && (index->scan_cpu_ns < CHEAP_SCAN_NS || overdue)) {
        index->scans_wanted = index->scans_begun + 1;
        pthread_cond_broadcast(&index->changed);
    }
    for (uint64_t wanted = index->scans_wanted; index->scans_ended < wanted;)
        if (!wait_until(&index->changed, &index->lock, deadline_ns))
            break;
    pthread_mutex_unlock(&index->lock);
}

static void copy_entry(const struct folder_index *index, const struct entry *entry, struct debug_file *file)
{
    if (!file || !entry->stamp)
        return;
    file->stamp = entry->stamp;
    file->facts = entry->facts;
    file->root_size = entry->root_size;
    text_copy(file->path, sizeof(file->path), (const char *)index->contents.paths.bytes + entry->path);
}

void folder_index_find(struct folder_index *index, WireBytes id, struct debug_file *richest,
                       struct debug_file *with_code)
{
    pthread_mutex_lock(&index->lock);
    const struct build *build = dictionary_find(&index->contents.builds, id.data, id.len);
    if (build) {
        copy_entry(index, &build->richest, richest);
        copy_entry(index, &build->with_code, with_code);
    }
    pthread_mutex_unlock(&index->lock);
}

void folder_index_find_package(struct folder_index *index, uint64_t unit_id, struct debug_file *package)
{
    pthread_mutex_lock(&index->lock);
    const uint32_t *number = dictionary_find(&index->contents.units, &unit_id, sizeof(unit_id));
    if (number)
        copy_entry(index, &BUFFER_ITEMS(&index->contents.packages, struct entry)[*number], package);
    pthread_mutex_unlock(&index->lock);
}
