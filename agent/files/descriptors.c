#include "agent/files/descriptors.h"

#include "common/descriptor.h"
#include "common/text.h"

static void close_job(void *form)
{
    file_close(form);
}

bool descriptors_close(struct files *files, struct open_file *file)
{
    int *form = workers_offer(&files->workers, file->subject);
    if (!form)
        return false;
    *form = file->mapped.fd;
    if (*form >= 0)
        workers_run(&files->workers, close_job, NULL);
    lru_remove(&files->open, file);
    return true;
}

/* A held file that no path leads to goes last. */
static bool make_room(struct files *files)
{
    for (int pass = 0; pass < 2; pass++)
        for (struct open_file *file = lru_oldest(&files->open); file; file = lru_newer(&files->open, file))
            if ((pass || !file->held_ns || file->mapped.by_path) && descriptors_close(files, file))
                return true;
    return false;
}

struct open_file *descriptors_entry(struct files *files, uint64_t key, uint64_t subject)
{
    if (workers_stalled(&files->workers, subject))
        return NULL;
    struct open_file *file = lru_use(&files->open, key);
    if (file || (lru_full(&files->open) && !make_room(files)))
        return file;
    file = lru_add(&files->open, key);
    file->subject = subject;
    file->mapped.fd = -1;
    return file;
}

/* A file system hangs as a whole. The root's is taken to answer, so there only the one file is given up. */
static uint64_t subject_of(const struct files *files, const struct file_key *key)
{
    return hash_word(hash_word(1, key->device), key->device == files->root_device ? key->inode : 0);
}

void *descriptors_offer(struct files *files, const struct module *module)
{
    struct open_file *file = descriptors_entry(files, module->entry.key, subject_of(files, &module->key));
    struct module_form *form = file ? workers_offer(&files->workers, file->subject) : NULL;
    if (!form)
        return NULL;
    form->file = file;
    form->opener = files->opener;
    form->module = *module;
    form->module.key.path = form->path;
    text_copy(form->path, sizeof(form->path), module->key.path);
    return form;
}

void *descriptors_offer_spare(struct files *files, uint64_t subject)
{
    uint32_t stalled = workers_stalled_count(&files->workers);
    return stalled && stalled + 1 >= files->workers.count ? NULL : workers_offer(&files->workers, subject);
}

int descriptors_open(struct module_form *form)
{
    struct open_file *file = form->file;
    struct mapped_file mapped = {.fd = -1};
    if (file->mapped.fd >= 0 || file->missing)
        return file->mapped.fd;
    if (form->opener.open(form->opener.context, &form->module, INT64_MAX, &mapped) &&
        memcmp(&mapped.version, &form->module.version, sizeof(mapped.version)) == 0)
        file->mapped = mapped;
    else
        file_close(&mapped.fd);
    file->missing = file->mapped.fd < 0;
    return file->mapped.fd;
}
