#include "agent/box/copied_code.h"

#include <sys/sysmacros.h>

#include "agent/files/code_copy.h"
#include "agent/pipeline/attribute/moved_code.h"

enum {
    FILE_LINES = 128 /* what it costs to open and compare a file, in lines of /proc/PID/maps */
};

static struct mapping_record record_of(const struct mapping *file)
{
    const struct file_key *key = &file->module->key;
    return (struct mapping_record){.start = file->start,
                                   .offset = mapping_file_offset(file, file->start),
                                   .major = major(key->device),
                                   .minor = minor(key->device),
                                   .inode = key->inode,
                                   .path = key->path};
}

static void note_remap(void *context, uint64_t start, uint64_t size)
{
    struct code_comparison *comparison = context;
    comparison->found &= start >= comparison->end || comparison->start >= start + size;
}

void copied_code_recognise(struct proc_reader *reader, struct process *process, uint32_t tid,
                           const struct mapping_search *search, uint64_t address)
{
    struct tasks *tasks = reader->tasks;
    const struct mapping *file = moved_code_origin(&tasks->mappings, search, address);
    if (!allowance_permits(&reader->lines, !file))
        return;
    uint32_t pid = (uint32_t)process->entry.key;
    struct code_comparison comparison = {pid, tasks_user(tasks, pid, tid), address, search->start,
                                         .end = search->end};
    if (file)
        comparison.mapping = record_of(file);
    int64_t began_ns = files_cpu_ns(reader->files);
    enum file_answer answer = files_compare_code(reader->files, &comparison);
    if (answer == FILE_PENDING)
        return;
    unsigned fates = proc_reader_fates(reader, pid, comparison.user.tid);
    if (answer == FILE_FAILED || fates & TASK_REPLACED) {
        moved_code_judge(tasks, process, search, address);
        return;
    }
    files_charge(reader->files, &reader->lines, FILE_LINES + comparison.lines, began_ns);
    search->found->examined = !comparison.found;
    /* The comparison is of the present, by when a JIT may have given the place back to the file. */
    if (comparison.found)
        reader->look_ahead.remaps(reader->look_ahead.context, pid, note_remap, &comparison);
    if (fates & TASK_UNSEEN)
        note_remap(&comparison, process->reused_start, process->reused_end - process->reused_start);
    if (comparison.found)
        moved_code_add(tasks, process, comparison.mapping,
                       modules_acquire(tasks->modules, &comparison.mapping));
}
