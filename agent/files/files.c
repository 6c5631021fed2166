#include "agent/files/files.h"

#include "agent/files/descriptors.h"
#include "agent/files/row_job.h"
#include "agent/files/symbol_job.h"
#include "common/descriptor.h"

enum {
    HELD_FILES = 32,
    /* A megabyte takes about a millisecond to read and hash. Small files come with samples, so a lower rate
     * spares them. */
    HASHED_BURST = 512 << 20,
    HASHED_PER_SECOND = 1 << 20,
    SMALL_FILE_BYTES = 1 << 20,
    HUGE_FILE_BYTES = 32 << 20,
};

struct identity_form {
    struct module_form head;
    int64_t used_ns;
    int64_t hashed_bytes_max;
    bool hashed;
    bool changed;
};

FORM_FITS(struct identity_form);

void files_init(struct files *files, struct arena *shared, struct files_capacity capacity,
                struct file_opener opener)
{
    *files = (struct files){.opener = opener, .hashed = allowance_full(HASHED_BURST, HASHED_PER_SECOND)};
    workers_init(&files->workers, shared, capacity.workers,
                 capacity.unwound ? sizeof(struct row_workspace) : 0);
    lru_init(&files->open, shared, HELD_FILES + capacity.unwound, sizeof(struct open_file));
    if (capacity.unwound)
        lru_init(&files->tables, shared, capacity.unwound, sizeof(struct unwound_file));
    files->streams = ARENA_ARRAY(shared, struct symbol_stream, files->workers.count);
}

/* The result goes in the entry, where it is found even if it comes late. */
static void identify_job(void *argument)
{
    struct identity_form *form = argument;
    struct open_file *file = form->head.file;
    struct mapped_file *mapped = &file->mapped;
    struct elf_file elf;
    file_close(&mapped->fd);
    if (!form->head.opener.open(form->head.opener.context, &form->head.module, form->used_ns, mapped))
        return;
    if (mapped->version.size > form->hashed_bytes_max && elf_file_read_headers(&elf, mapped->fd) &&
        !elf.id.size)
        return;
    if (elf_file_read(&elf, mapped->fd)) {
        file->code.id = elf.id;
        file->code.offer = elf.source;
        elf_file_code_offsets(&elf, file->code.code_offsets);
        form->hashed = elf.id_is_derived;
    }
    file->identified = true;
}

static int64_t hashed_bytes_max(const struct allowance *hashed)
{
    if (allowance_permits(hashed, true))
        return INT64_MAX;
    return allowance_permits(hashed, false) ? HUGE_FILE_BYTES : SMALL_FILE_BYTES;
}

enum file_answer files_identify(struct files *files, struct module *module, int64_t used_ns)
{
    struct identity_form *form = descriptors_offer(files, module);
    if (!form)
        return FILE_PENDING;
    struct open_file *file = form->head.file;
    if (!file->identified) {
        int64_t began_ns = files_cpu_ns(files);
        file->code = (struct code){0};
        file->held_ns = 0;
        file->missing = false;
        form->used_ns = used_ns;
        form->hashed_bytes_max = hashed_bytes_max(&files->hashed);
        form->hashed = false;
        if (!workers_run(&files->workers, identify_job, NULL))
            return FILE_PENDING;
        int64_t size = file->mapped.version.size;
        if (form->hashed && size > SMALL_FILE_BYTES)
            files_charge(files, &files->hashed, (size_t)LESSER(size, 2 * HUGE_FILE_BYTES), began_ns);
    }
    if (!file->identified)
        return FILE_FAILED;
    file->identified = false;
    module->version = file->mapped.version;
    module->code.id = file->code.id;
    module->code.offer = file->code.offer;
    memcpy(module->code.code_offsets, file->code.code_offsets, sizeof(file->code.code_offsets));
    /* A file on another file system is held only if nothing else leads to it: the hold would block an
     * unmount. */
    if (file->code.offer && (file->mapped.on_root_fs || !file->mapped.by_path))
        file->held_ns = monotonic_ns();
    return FILE_READY;
}

static void change_job(void *argument)
{
    struct identity_form *form = argument;
    const struct module *module = &form->head.module;
    form->changed = mapped_file_changed(&module->key, &module->user, module->version);
}

bool files_changed(struct files *files, const struct module *module)
{
    struct identity_form *form = descriptors_offer(files, module);
    return form && workers_run(&files->workers, change_job, NULL) && form->changed;
}

void files_end_round(struct files *files, bool all)
{
    for (struct open_file *file = lru_oldest(&files->open), *next; file; file = next) {
        next = lru_newer(&files->open, file);
        bool may_linger = file->identified || (file->mapped.fd >= 0 && file->mapped.on_root_fs);
        if (!file->held_ns && !file->in_use && (all || !may_linger))
            descriptors_close(files, file);
        else
            file->in_use &= !all;
    }
}

void files_let_go(struct files *files, int64_t before_ns)
{
    for (struct open_file *file = lru_oldest(&files->open); file; file = lru_newer(&files->open, file))
        if (file->held_ns < before_ns)
            file->held_ns = 0;
}

int64_t files_cpu_ns(const struct files *files)
{
    const struct workers *workers = &files->workers;
    return clock_ns(CLOCK_THREAD_CPUTIME_ID) +
           (workers->pid && !workers->died ? clock_ns(workers->cpu_clock) : 0);
}

void files_charge(struct files *files, struct allowance *allowance, size_t amount, int64_t began_ns)
{
    allowance->credit -= (int64_t)amount;
    files->allowed_ns += (uint64_t)GREATER(files_cpu_ns(files) - began_ns, 0);
}
