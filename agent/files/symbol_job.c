#include "agent/files/symbol_job.h"

#include <fcntl.h>

#include "agent/files/descriptors.h"
#include "agent/linux/breather.h"
#include "common/text.h"

enum {
    ENTRIES_PER_STEP = 2000,
    SYMBOLS_PER_STEP = 128,
    STEP_BYTES = 5120,
};

struct stream_form {
    union {
        struct module_form head; /* to open a file's */
        struct {
            struct kernel_range range;
            char name[64];
        } kernel;
        struct {
            struct symbol symbols[SYMBOLS_PER_STEP];
            char bytes[STEP_BYTES];
        };
    };
    struct symbol_stream *stream;
    struct build_id id;
    size_t count; /* the most that is wanted, and then what was read */
    ssize_t size;
    enum symbol_result result;
};

FORM_FITS(struct stream_form);

static void close_job(void *argument)
{
    struct stream_form *form = argument;
    symbol_reader_close(&form->stream->reader);
    form->stream->taken = false;
}

static bool run(struct files *files, struct stream_form *form, file_job *job)
{
    form->stream = files->stream;
    if (!workers_run(&files->workers, job, close_job))
        files->stream = NULL;
    return files->stream;
}

static struct stream_form *offer(struct files *files)
{
    return files->stream ? workers_offer(&files->workers, files->stream->subject) : NULL;
}

/* One that cannot be closed now is closed when its turn to be taken comes. */
void files_close_symbols(struct files *files)
{
    struct stream_form *form = offer(files);
    if (form && (form->stream = files->stream)->reader.source)
        workers_run(&files->workers, close_job, NULL);
    else if (files->stream)
        files->stream->taken = false;
    files->stream = NULL;
}

static uint8_t begin(struct files *files, struct stream_form *form, uint64_t subject, file_job *job)
{
    for (struct symbol_stream *stream = files->streams; stream < files->streams + files->workers.count;
         stream++) {
        if (stream->taken || (stream->reader.source && workers_stalled(&files->workers, stream->subject)))
            continue;
        files->stream = stream;
        stream->taken = true;
        stream->subject = subject;
        if (run(files, form, job) && stream->reader.source)
            return stream->reader.source;
        files_close_symbols(files);
        break;
    }
    return WIRE_SOURCE(NO_SYMBOLS);
}

static void open_file_job(void *argument)
{
    struct stream_form *form = argument;
    int fd = descriptors_open(&form->head);
    symbol_reader_close(&form->stream->reader);
    symbol_reader_open_elf(&form->stream->reader, fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0), &form->id);
}

static uint8_t begin_file(struct files *files, struct stream_form *form, const struct build_id *id)
{
    if (!form)
        return WIRE_SOURCE(NO_SYMBOLS);
    form->id = *id;
    return begin(files, form, form->head.file->subject, open_file_job);
}

uint8_t files_open_symbols(struct files *files, const struct module *module, const struct build_id *id)
{
    uint8_t source = begin_file(files, module ? descriptors_offer(files, module) : NULL, id);
    for (struct open_file *file = lru_oldest(&files->open); file && !source;
         file = lru_newer(&files->open, file)) {
        struct stream_form *form = workers_offer(&files->workers, file->subject);
        if (!form || file->mapped.fd < 0 || !build_id_equal(&file->code.id, id))
            continue;
        form->head.file = file;
        source = begin_file(files, form, id);
    }
    return source;
}

static void open_kernel_job(void *argument)
{
    struct stream_form *form = argument;
    symbol_reader_close(&form->stream->reader);
    symbol_reader_open_kernel(&form->stream->reader, &form->kernel.range);
}

uint8_t files_open_kernel_symbols(struct files *files, const struct kernel_range *range)
{
    struct stream_form *form = workers_offer(&files->workers, SUBJECT_KERNEL);
    if (!form)
        return WIRE_SOURCE(NO_SYMBOLS);
    form->kernel.range = (struct kernel_range){range->start, range->size, form->kernel.name};
    text_copy(form->kernel.name, sizeof(form->kernel.name), range->name);
    return begin(files, form, SUBJECT_KERNEL, open_kernel_job);
}

static void step_job(void *argument)
{
    struct stream_form *form = argument;
    size_t wanted = form->count;
    char *name = form->bytes;
    form->count = 0;
    form->result = SYMBOL_SKIPPED;
    for (int i = 0; i < ENTRIES_PER_STEP && form->result < SYMBOLS_ENDED; i++) {
        struct symbol *symbol = &form->symbols[form->count];
        if (i % 16 == 0)
            breather_pause();
        if ((form->result = symbol_reader_next(&form->stream->reader, symbol)) != SYMBOL_FOUND)
            continue;
        char *end = mempcpy(name, symbol->name, strnlen(symbol->name, SYMBOL_NAME_MAX));
        *end = '\0';
        symbol->name = name;
        name = end + 1;
        if (++form->count == wanted || name - form->bytes >= form->size)
            break;
    }
}

enum symbol_result files_read_symbols(struct files *files, struct symbol_step step)
{
    struct stream_form *form = offer(files);
    if (!form)
        return SYMBOLS_FAILED;
    form->count = LESSER(step.count, SYMBOLS_PER_STEP);
    form->size = (ssize_t)LESSER(step.name_bytes, STEP_BYTES - SYMBOL_NAME_MAX);
    if (!run(files, form, step_job))
        return SYMBOLS_FAILED;
    for (size_t i = 0; i < form->count; i++)
        step.visit(step.context, &form->symbols[i]);
    return form->result;
}

static void packed_job(void *argument)
{
    struct stream_form *form = argument;
    form->size = symbol_reader_packed(&form->stream->reader, (uint8_t *)form->bytes, (size_t)form->size);
}

ssize_t files_read_packed_symbols(struct files *files, uint8_t *bytes, size_t capacity)
{
    size_t size = 0;
    while (files->stream && files->stream->reader.source == WIRE_SOURCE(EMBEDDED) && size < capacity) {
        struct stream_form *form = offer(files);
        if (form)
            form->size = (ssize_t)LESSER(capacity - size, STEP_BYTES);
        if (!form || !run(files, form, packed_job) || form->size < 0)
            return -1;
        if (!form->size)
            break;
        memcpy(bytes + size, form->bytes, (size_t)form->size);
        size += (size_t)form->size;
    }
    return (ssize_t)size;
}

size_t files_code_offsets(const struct files *files, uint64_t offsets[ELF_SEGMENTS_MAX])
{
    return symbol_reader_code_offsets(&files->stream->reader, offsets);
}
