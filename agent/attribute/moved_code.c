#include "agent/attribute/moved_code.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include "agent/linux/files.h"
#include "agent/linux/procfs.h"
#include "common/elf/elf_file.h"
#include "common/text.h"

enum {
    HUGE_PAGE_4K = 512,
    PIECE_BYTES = 1024,
    PIECES_MAX = 64,
    FILE_LINES = 128, /* what it costs to open and compare a file, in lines of /proc/PID/maps */
};

struct examination {
    struct tasks *tasks;
    struct process *process;
    struct file_user user;
    int memory_fd;
    uint64_t address;
    uint64_t start; /* of the anonymous memory around it */
    uint64_t end;
    bool remapped;
};

/* Any mapping of the file, which tells where the loader put the rest. */
struct neighbour {
    struct mapping_record mapping;
    char path[512];
};

struct neighbours {
    uint64_t address;
    struct neighbour before;
    struct neighbour after;
};

static const struct mapping *file_beneath(const struct mappings *pool, const struct mapping *anonymous,
                                          uint64_t address)
{
    FOR_EACH_MAPPING (node, pool, anonymous->next)
        if (node->module && mapping_overlaps(node, address, address + 1))
            return node->module->key.inode && !node->unproven ? node : NULL;
    return NULL;
}

/* For memory that can no longer be read. A program is never unloaded, so nothing lands on it by chance; and
 * what replaces all of it, or whole huge pages of it, or follows a spare area of just that size, is its copy.
 */
static bool records_show_a_move(const struct mappings *pool, const struct mapping *anonymous,
                                const struct mapping *file)
{
    if (!file || !file->is_program || !mapping_contains(file, anonymous))
        return false;
    if (anonymous->size_4k == file->size_4k ||
        (anonymous->start >> 12 | anonymous->size_4k) % HUGE_PAGE_4K == 0)
        return true;
    const struct mapping *spare = &pool->nodes[anonymous->next];
    return !spare->module && spare->size_4k == anonymous->size_4k && spare->start != anonymous->start;
}

static bool piece_is_equal(const struct examination *examination, int fd, const struct mapping_record *copy,
                           uint64_t number)
{
    uint8_t in_memory[PIECE_BYTES];
    uint8_t in_file[PIECE_BYTES];
    uint64_t skipped = number * PIECE_BYTES;
    size_t size = LESSER(copy->size - skipped, PIECE_BYTES);
    return pread(examination->memory_fd, in_memory, size, (off_t)(copy->start + skipped)) == (ssize_t)size &&
           pread(fd, in_file, size, (off_t)(copy->offset + skipped)) == (ssize_t)size &&
           memcmp(in_memory, in_file, size) == 0;
}

/* The sampled piece, and all the others or an even spread of them. */
static bool is_equal(const struct examination *examination, int fd, const struct mapping_record *copy)
{
    uint64_t pieces = round_up(copy->size, PIECE_BYTES) / PIECE_BYTES;
    uint64_t stride = round_up(pieces, PIECES_MAX) / PIECES_MAX;
    bool equal = piece_is_equal(examination, fd, copy, (examination->address - copy->start) / PIECE_BYTES);
    for (uint64_t number = 0; equal && number < pieces; number += stride)
        equal = piece_is_equal(examination, fd, copy, number);
    return equal;
}

/* Supposes that the neighbour maps that segment, and narrows it to the code around the address. */
static bool project(const struct examination *examination, const struct elf_file *elf,
                    const struct elf_segment *segment, struct mapping_record *mapping)
{
    uint64_t first_page = segment->file.offset & -(uint64_t)getpagesize();
    if (mapping->offset < first_page || mapping->offset >= segment->file.offset + segment->file.size)
        return false;
    uint64_t bias = mapping->start - (segment->address + mapping->offset - segment->file.offset);
    const struct elf_segment *code = elf_file_code_at(elf, examination->address - bias);
    if (!code)
        return false;
    uint64_t code_start = bias + code->address;
    uint64_t end = LESSER(code_start + code->file.size, examination->end);
    mapping->start = GREATER(code_start, examination->start);
    mapping->size = end - mapping->start;
    mapping->offset = code->file.offset + (mapping->start - code_start);
    return mapping->start <= examination->address && examination->address < end &&
           (mapping->start - mapping->offset) % 4096 == 0;
}

/* Two segments may share the neighbour's first page of the file, so each is tried. */
static bool find_copy(const struct examination *examination, const struct mapping_record *neighbour,
                      struct mapping_record *copy)
{
    struct file_key key = {neighbour->path, makedev(neighbour->major, neighbour->minor), neighbour->inode};
    struct mapped_file file;
    struct elf_file elf;
    if (!neighbour->inode || !mapped_file_open(&file, &key, &examination->user, INT64_MAX))
        return false;
    size_t segments = elf_file_read_headers(&elf, file.fd) ? elf.code_count + elf.data_count : 0;
    bool found = false;
    for (size_t i = 0; i < segments && !found; i++) {
        const struct elf_segment *segment = i < elf.code_count ? &elf.code[i] : &elf.data[i - elf.code_count];
        *copy = *neighbour;
        found = project(examination, &elf, segment, copy) && is_equal(examination, file.fd, copy);
    }
    close(file.fd);
    return found;
}

static bool note_neighbour(void *context, const struct mapping_record *mapping)
{
    struct neighbours *neighbours = context;
    if (!mapping_record_is_file(mapping))
        return true;
    bool is_before = mapping->start < neighbours->address;
    struct neighbour *neighbour = is_before ? &neighbours->before : &neighbours->after;
    neighbour->mapping = *mapping;
    neighbour->mapping.path = neighbour->path;
    text_copy(neighbour->path, sizeof(neighbour->path), mapping->path);
    neighbour->path[mapping_record_path_bytes(&neighbour->mapping)] = '\0';
    return is_before;
}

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
    struct examination *examination = context;
    examination->remapped |= start < examination->end && examination->start < start + size;
}

/* The comparison is of the present, by when a JIT may have given the place back to the file. */
static bool may_have_changed(struct examination *examination)
{
    const struct process *process = examination->process;
    const struct look_ahead *ahead = &examination->tasks->look_ahead;
    uint32_t pid = (uint32_t)process->entry.key;
    ahead->remaps(ahead->context, pid, note_remap, examination);
    if (tasks_fates(examination->tasks, pid, examination->user.tid) & TASK_UNSEEN)
        note_remap(examination, process->reused_start, process->reused_end - process->reused_start);
    return examination->remapped;
}

static void put_in_front(struct examination *examination, struct mapping_record copy, struct module *module)
{
    uint64_t lead = copy.start % 4096;
    copy.start -= lead;
    copy.offset -= lead;
    copy.size = round_up(lead + copy.size, 4096);
    struct mapping node = mapping_of(&copy, module);
    node.moved = true;
    if (module)
        tasks_add_node(examination->tasks, examination->process, node);
}

/* A process from before the agent has no record of the file that was there, but still maps its other parts.
 */
static void compare(struct examination *examination, struct mapping *anonymous, const struct mapping *file)
{
    struct tasks *tasks = examination->tasks;
    struct mapping_record beneath = file ? record_of(file) : (struct mapping_record){0};
    struct neighbours neighbours = {.address = examination->address};
    struct maps_visit visit = {note_neighbour, &neighbours, .with_data = true, .lines_max = MAPS_LINES_MAX};
    struct mapping_record copy;
    int64_t began_ns = allowance_begin();
    bool found = find_copy(examination, &beneath, &copy);
    if (!found) {
        procfs_visit_maps(examination->user.tid, examination->user.tid, &visit);
        found = find_copy(examination, &neighbours.before.mapping, &copy) ||
                find_copy(examination, &neighbours.after.mapping, &copy);
    }
    allowance_spend(&tasks->lines, FILE_LINES + visit.lines, began_ns);
    anonymous->examined = !found;
    if (found && !may_have_changed(examination))
        put_in_front(examination, copy, modules_acquire(tasks->modules, &copy));
}

/* Through the thread, or else its process. Leaves the descriptor at -1 if /proc has no such memory any more.
 */
static void open_memory(struct examination *examination, uint32_t pid)
{
    examination->memory_fd = procfs_open_memory(examination->user.tid, examination->address);
    if (examination->memory_fd < 0) {
        examination->user.tid = pid;
        examination->memory_fd = procfs_open_memory(pid, examination->address);
    }
    if (tasks_fates(examination->tasks, pid, examination->user.tid) & TASK_REPLACED)
        file_close(&examination->memory_fd);
}

void moved_code_recognise(struct tasks *tasks, struct process *process, uint32_t tid,
                          const struct mapping_search *search, uint64_t address)
{
    if (!tasks->offline && !allowance_permits(&tasks->lines, false))
        return;
    struct mapping *anonymous = search->found;
    const struct mapping *file = file_beneath(&tasks->mappings, anonymous, address);
    if (!tasks->offline && !allowance_permits(&tasks->lines, !file))
        return;

    uint32_t pid = (uint32_t)process->entry.key;
    struct examination examination = {tasks,   process,       {.tid = tid},      -1,
                                      address, search->start, .end = search->end};
    if (!tasks->offline)
        open_memory(&examination, pid);
    if (examination.memory_fd >= 0) {
        tasks_ancestors(tasks, pid, &examination.user);
        compare(&examination, anonymous, file);
        close(examination.memory_fd);
        return;
    }
    anonymous->examined = !records_show_a_move(&tasks->mappings, anonymous, file);
    if (anonymous->examined)
        return;
    struct mapping_record copy = record_of(file);
    copy.start = search->start;
    copy.size = search->end - search->start;
    copy.offset = mapping_file_offset(file, copy.start);
    put_in_front(&examination, copy, module_share(file->module));
}
