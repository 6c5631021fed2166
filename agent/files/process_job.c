#include "agent/files/process_job.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/linux/small_file.h"

struct process_form {
    uint32_t pid;
    uint32_t tid;
    uint64_t address;
    size_t size;
    size_t lines_max;
    size_t lines_read;
    const char *line; /* that found no room in the last step */
    struct lines lines;
    char bytes[sizeof(((struct lines *)0)->buffer)];
};

FORM_FITS(struct process_form);

static struct process_form *offer(struct files *files, uint32_t pid, uint32_t tid)
{
    struct process_form *form = workers_offer(&files->workers, hash_word(2, pid));
    if (form) {
        form->pid = pid;
        form->tid = tid;
    }
    return form;
}

static void close_job(void *argument)
{
    lines_close(&((struct process_form *)argument)->lines);
}

/* Keeps the next lines that are of code, each ended by a zero. */
static void maps_job(void *argument)
{
    struct process_form *form = argument;
    if (!form->lines_read) {
        lines_open(&form->lines, "/proc/%u/task/%u/maps", form->pid, form->tid);
        form->line = lines_next(&form->lines);
    }
    for (form->size = 0; form->line; form->line = lines_next(&form->lines)) {
        const char *permissions = strchrnul(form->line, ' ');
        size_t size = memchr(permissions, 'x', strnlen(permissions, 5)) ? strlen(form->line) + 1 : 0;
        if (size > sizeof(form->bytes) - form->size)
            return;
        if (form->lines_read++ == form->lines_max)
            break;
        memcpy(form->bytes + form->size, form->line, size);
        form->size += size;
    }
    close_job(form);
}

static bool visit_kept(struct process_form *form, const struct maps_visit *visit)
{
    for (char *line = form->bytes, *next; line < form->bytes + form->size; line = next) {
        struct mapping_record mapping;
        next = line + strlen(line) + 1;
        if (procfs_parse_mapping(line, &mapping, false) && !visit->visit(visit->context, &mapping))
            return false;
    }
    return true;
}

void files_visit_maps(struct files *files, uint32_t pid, uint32_t tid, struct maps_visit *visit)
{
    struct process_form *form = offer(files, pid, tid);
    visit->lines = 0;
    visit->whole = false;
    if (!form)
        return;
    form->lines_max = visit->lines_max;
    form->lines_read = 0;
    bool wanted;
    do {
        if (!workers_run(&files->workers, maps_job, close_job))
            return;
        visit->lines = form->lines_read;
        wanted = visit_kept(form, visit);
    } while (wanted && form->lines.fd >= 0);
    visit->whole = wanted && !form->line && !form->lines.failed;
    if (form->lines.fd >= 0)
        workers_run(&files->workers, close_job, NULL);
}

/* Router kernels are often built without process_vm_readv. */
static void memory_job(void *argument)
{
    struct process_form *form = argument;
    int fd = procfs_open_memory(form->tid);
    if (fd < 0 || pread(fd, form->bytes, form->size, (off_t)form->address) != (ssize_t)form->size)
        form->size = 0;
    file_close(&fd);
}

bool files_read_memory(struct files *files, uint32_t pid, uint32_t tid, uint64_t address, void *bytes,
                       size_t size)
{
    struct process_form *form = offer(files, pid, tid);
    if (!form)
        return false;
    form->address = address;
    form->size = size;
    if (!workers_run(&files->workers, memory_job, NULL) || !form->size)
        return false;
    memcpy(bytes, form->bytes, size);
    return true;
}

static void call_job(void *argument)
{
    struct process_form *form = argument;
    file_read(form->bytes, sizeof(form->bytes), "/proc/%u/task/%u/syscall", form->pid, form->tid);
}

/* They are the line's last two words. */
bool files_read_call(struct files *files, uint32_t pid, uint32_t tid, uint64_t *sp, uint64_t *pc)
{
    struct process_form *form = offer(files, pid, tid);
    if (!form || !workers_run(&files->workers, call_job, NULL))
        return false;
    *pc = 0;
    for (char *word = form->bytes; (word = strchr(word, ' '));) {
        *sp = *pc;
        *pc = strtoull(++word, NULL, 16);
    }
    return *pc;
}

static void pages_job(void *argument)
{
    struct process_form *form = argument;
    char path[32];
    snprintf(path, sizeof(path), "/proc/%u/pagemap", form->pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    for (char *at = form->bytes; at < form->bytes + form->size; at += sizeof(uint64_t)) {
        uint64_t page;
        memcpy(&page, at, sizeof(page));
        if (pread(fd, at, sizeof(page), (off_t)(page * sizeof(page))) != sizeof(page))
            memset(at, 0, sizeof(page));
    }
    file_close(&fd);
}

bool files_read_pages(struct files *files, uint32_t pid, uint64_t *pages, size_t count)
{
    struct process_form *form = offer(files, pid, pid);
    if (!form)
        return false;
    memcpy(form->bytes, pages, form->size = count * sizeof(*pages));
    if (!workers_run(&files->workers, pages_job, NULL))
        return false;
    memcpy(pages, form->bytes, count * sizeof(*pages));
    return true;
}

static void arguments_job(void *argument)
{
    struct process_form *form = argument;
    ssize_t size = file_read(form->bytes, form->size, "/proc/%u/cmdline", form->pid);
    form->size = (size_t)GREATER(size, 0);
}

size_t files_read_arguments(struct files *files, uint32_t pid, char *text, size_t capacity)
{
    struct process_form *form = offer(files, pid, pid);
    *text = '\0';
    if (!form)
        return 0;
    form->size = capacity;
    if (!workers_run(&files->workers, arguments_job, NULL))
        return 0;
    memcpy(text, form->bytes, form->size + 1);
    return form->size;
}
