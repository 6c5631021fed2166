#include "agent/files/code_copy.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include "agent/files/descriptors.h"
#include "agent/linux/procfs.h"
#include "common/descriptor.h"
#include "common/elf/elf_file.h"
#include "common/text.h"

enum {
    PIECE_BYTES = 1024,
    PIECES_MAX = 64,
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

struct examination {
    struct code_comparison asked;
    int memory_fd;
    bool is_readable;
    struct neighbours neighbours;
    char path[PATH_MAX];
};

FORM_FITS(struct examination);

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
    bool equal =
        piece_is_equal(examination, fd, copy, (examination->asked.address - copy->start) / PIECE_BYTES);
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
    const struct elf_segment *code = elf_file_code_at(elf, examination->asked.address - bias);
    if (!code)
        return false;
    uint64_t code_start = bias + code->address;
    uint64_t end = LESSER(code_start + code->file.size, examination->asked.end);
    mapping->start = GREATER(code_start, examination->asked.start);
    mapping->size = end - mapping->start;
    mapping->offset = code->file.offset + (mapping->start - code_start);
    return mapping->start <= examination->asked.address && examination->asked.address < end &&
           (mapping->start - mapping->offset) % 4096 == 0;
}

/* Two segments may share the neighbour's first page of the file, so each is tried. */
static bool find_copy(const struct examination *examination, const struct mapping_record *neighbour,
                      struct mapping_record *copy)
{
    struct file_key key = {neighbour->path, makedev(neighbour->major, neighbour->minor), neighbour->inode};
    struct mapped_file file;
    struct elf_file elf;
    if (!neighbour->inode || !mapped_file_open(&file, &key, &examination->asked.user, INT64_MAX))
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

static bool open_memory(struct examination *examination, uint32_t tid)
{
    examination->asked.user.tid = tid;
    examination->memory_fd = procfs_open_memory(tid);
    if (pread(examination->memory_fd, &(char){0}, 1, (off_t)examination->asked.address) != 1)
        file_close(&examination->memory_fd);
    return examination->memory_fd >= 0;
}

/* A process from before the agent has no record of the file that was there, but still maps its other parts.
 */
static void compare_job(void *form)
{
    struct examination *examination = form;
    struct code_comparison *asked = &examination->asked;
    struct neighbours *neighbours = &examination->neighbours;
    struct mapping_record beneath = asked->mapping;
    struct maps_visit visit = {note_neighbour, neighbours, .with_data = true, .lines_max = MAPS_LINES_MAX};
    examination->is_readable =
        open_memory(examination, asked->user.tid) || open_memory(examination, asked->pid);
    if (!examination->is_readable)
        return;
    asked->found = find_copy(examination, &beneath, &asked->mapping);
    if (!asked->found) {
        *neighbours = (struct neighbours){.address = asked->address};
        procfs_visit_maps(asked->user.tid, asked->user.tid, &visit);
        asked->found = find_copy(examination, &neighbours->before.mapping, &asked->mapping) ||
                       find_copy(examination, &neighbours->after.mapping, &asked->mapping);
    }
    asked->lines = visit.lines;
    close(examination->memory_fd);
}

enum file_answer files_compare_code(struct files *files, struct code_comparison *comparison)
{
    struct examination *examination = descriptors_offer_spare(files, SUBJECT_CODE_COPIES);
    if (!examination)
        return FILE_PENDING;
    examination->asked = *comparison;
    examination->asked.mapping.path = examination->path;
    text_copy(examination->path, sizeof(examination->path),
              comparison->mapping.inode ? comparison->mapping.path : "");
    if (!workers_run(&files->workers, compare_job, NULL))
        return FILE_PENDING;
    *comparison = examination->asked;
    return examination->is_readable ? FILE_READY : FILE_FAILED;
}
