#include "collector/ingest/import.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "collector/ingest/submission.h"
#include "common/clock.h"
#include "common/log.h"

#define SPOOL_ENDING ".pfm1"
#define SPOOL_FOLDER "spool" /* within a state folder */
#define BATCH_BYTES_MAX ((size_t)BATCH_HEADER_MAX + BATCH_BODY_MAX)
#define WINDOW_BYTES (8 * BATCH_BYTES_MAX) /* also what one transaction holds */

struct import {
    struct store *store;
    const char *path;
    bool spooled;
    struct import_totals *totals;
    struct unpacker unpacker;
    size_t whole;       /* batches found in this file */
    bool in_damage;     /* it has been reported, and the next batch is being looked for */
    struct error first; /* the first damage, whose report waits until the file is known to hold batches */
};

static void note_damage(struct import *import, uint64_t position, const struct error *error)
{
    if (import->in_damage)
        return;
    import->in_damage = true;
    import->totals->damaged++;
    if (import->whole)
        log_warning("%s, at byte %llu: %s. Skipping to the next whole batch", import->path,
                    (unsigned long long)position, error->text);
    else
        import->first = *error;
}

/* Returns how many bytes it has dealt with, or a negative errno. */
static ssize_t take_batch(struct import *import, const uint8_t *bytes, size_t size, uint64_t position,
                          struct error *error)
{
    struct batch_header header;
    struct submission submission = {0};
    struct clock_reading reading = {.spooled = import->spooled, .arrival_ns = clock_ns(CLOCK_REALTIME)};
    int result = batch_check(&header, bytes, size, error);
    if (result == 0)
        result =
            submission_prepare(&submission, &import->unpacker, bytes, batch_bytes(&header), &reading, error);
    if (result == 0)
        result = submission_store(&submission, import->store, error);
    submission_free(&submission);
    if (result == 0 && import->totals->runs)
        dictionary_add(import->totals->runs, header.run, sizeof(header.run), NULL);
    if (result == -EIO)
        return result;
    if (result < 0) {
        note_damage(import, position, error);
        const uint8_t *next = memchr(bytes + 1, BATCH_MAGIC[0], size - 1);
        return next ? next - bytes : (ssize_t)size;
    }
    if (import->in_damage && !import->whole)
        log_warning("%s: %s. Skipping to byte %llu", import->path, import->first.text,
                    (unsigned long long)position);
    import->in_damage = false;
    import->whole++;
    import->totals->stored += submission.stored;
    import->totals->repeated += !submission.stored;
    return (ssize_t)batch_bytes(&header);
}

static void announce(struct store *store, const uint8_t *bytes, size_t size)
{
    struct batch_header header;
    struct error ignored;
    for (size_t at = 0; at < size && batch_peek(&header, bytes + at, size - at, &ignored) == 0;
         at += batch_bytes(&header))
        store_expect(store, &header);
}

static int take_stream(struct import *import, FILE *file, uint8_t *window, struct error *error)
{
    uint64_t position = 0;
    for (size_t held = 0;;) {
        held += fread(window + held, 1, WINDOW_BYTES - held, file);
        if (ferror(file))
            return error_set(error, errno, "cannot read %s: %m", import->path);
        bool ended = held < WINDOW_BYTES;
        ssize_t result = store_begin_write(import->store, error);
        announce(import->store, window, held);
        size_t used = 0;
        while (result >= 0 && (ended ? used < held : held - used >= BATCH_BYTES_MAX)) {
            result = take_batch(import, window + used, held - used, position + used, error);
            used += (size_t)GREATER(result, 0);
        }
        result = store_end_write(import->store, (int)LESSER(result, 0), error);
        if (result < 0)
            return (int)result;
        /* A spool's file that a power cut left empty, or with nothing whole, is damage like any other. */
        if (import->spooled && ended && !import->whole) {
            log_warning("%s: %s", import->path, import->in_damage ? import->first.text : "it is empty");
            import->totals->damaged += !import->in_damage;
            return 0;
        }
        /* A file of something else is refused without reading all of it. */
        if (import->in_damage && !import->whole)
            return error_set(error, EBADMSG, "%s: %.400s. Give a file that `perfmote run --output` wrote",
                             import->path, import->first.text);
        if (ended)
            return 0;
        memmove(window, window + used, held -= used);
        position += used;
    }
}

static int import_file(struct store *store, const char *path, struct import_totals *totals,
                       struct error *error)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    if (!file)
        return error_set(error, errno, "cannot read %s: %m", path);
    const char *ending = strrchr(path, '.');
    struct import import = {.store = store,
                            .path = path,
                            .spooled = ending && strcmp(ending, SPOOL_ENDING) == 0,
                            .totals = totals};
    uint8_t *window = must_allocate(WINDOW_BYTES, 1);
    int result = take_stream(&import, file, window, error);
    free(window);
    unpacker_free(&import.unpacker);
    if (file != stdin)
        fclose(file);
    return result;
}

static int import_folder(struct store *store, const char *path, struct import_totals *totals,
                         struct error *error)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort);
    if (count < 0)
        return error_set(error, errno, "cannot read %s: %m", path);
    int result = 0;
    for (int i = 0; i < count; i++) {
        struct buffer inner = {0};
        struct stat status;
        buffer_print(&inner, "%s/%s", path, entries[i]->d_name);
        if (result == 0 && stat(buffer_text(&inner), &status) == 0 && S_ISREG(status.st_mode))
            result = import_file(store, buffer_text(&inner), totals, error);
        if (result == -EBADMSG) /* one stray file should not keep the rest out */
            log_warning("%s", error->text);
        if (result == -EBADMSG || result == -ENOENT) /* a running agent removes what it has sent */
            result = 0;
        buffer_free(&inner);
        free(entries[i]);
    }
    free(entries);
    return result;
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

int import_path(struct store *store, const char *path, struct import_totals *totals, struct error *error)
{
    if (strcmp(path, "-") == 0 || !is_folder(path))
        return import_file(store, path, totals, error);
    struct buffer spool = {0};
    buffer_print(&spool, "%s/" SPOOL_FOLDER, path);
    int result = import_folder(store, path, totals, error);
    if (result == 0 && is_folder(buffer_text(&spool)))
        result = import_folder(store, buffer_text(&spool), totals, error);
    buffer_free(&spool);
    return result;
}
