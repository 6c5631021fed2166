#include "agent/replay/captured_mappings.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agent/arch/machine.h"
#include "agent/files/mapped_file.h"
#include "agent/replay/features.h"
#include "common/elf/elf_file.h"
#include "common/text.h"

enum {
    PAGE_BYTES = 4096,
    ARM64_HEAD_BYTES = 64 * 1024,
};

static bool is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_after(path, prefixes[i]))
            return true;
    return *path != '/';
}

static struct build_id id_of(const struct mapping_record *mapping, const struct perf_file *file,
                             const char *name)
{
    if (!mapping->build_id_size)
        return features_build_id(file, name);
    struct build_id id = {.size = mapping->build_id_size};
    memcpy(id.bytes, mapping->build_id, id.size);
    return id;
}

/* perf keeps the ids of the files that samples landed in, and with -z none, but unwinding needs every
 * caller's file too. On the machine that made the capture, an inode that has not been written since is that
 * file. */
static void identify_here(struct build_id *id, const struct mapping_record *mapping,
                          const struct perf_file *file)
{
    struct file_key key = {mapping->path, makedev(mapping->major, mapping->minor), mapping->inode};
    struct utsname here;
    struct stat capture;
    struct mapped_file mapped;
    struct elf_file elf;
    if (uname(&here) < 0 || strcmp(here.nodename, file->host) != 0 || fstat(file->input.fd, &capture) < 0 ||
        !mapped_file_open(&mapped, &key, &(struct file_user){0},
                          capture.st_mtim.tv_sec * NS_PER_S + capture.st_mtim.tv_nsec))
        return;
    if (elf_file_read(&elf, mapped.fd) && elf.id.size <= RECORD_BUILD_ID_MAX)
        *id = elf.id;
    close(mapped.fd);
}

bool captured_mapping_complete(struct mapping_record *mapping, const struct perf_file *file,
                               struct build_id *id)
{
    if (mapping->is_data ||
        (mapping->mode != PERF_RECORD_MISC_USER && mapping->mode != PERF_RECORD_MISC_CPUMODE_UNKNOWN))
        return false;
    bool narrow_vdso =
        strcmp(mapping->path, "[vdso]") == 0 && mapping->start <= UINT32_MAX && strstr(file->arch, "64");
    *id = id_of(mapping, file, narrow_vdso ? "[vdso32]" : mapping->path);
    if (!id->size && mapping->inode && file->events.sample_types & PERF_SAMPLE_STACK_USER)
        identify_here(id, mapping, file);
    mapping->build_id = id->bytes;
    mapping->build_id_size = id->size;
    mapping->inode = !is_anonymous(mapping->path);
    mapping->generation = mapping->major = mapping->minor = 0;
    mapping->size = round_up(LESSER(mapping->size, UINT64_MAX - PAGE_BYTES), PAGE_BYTES);
    return true;
}

/* perf gives the address of _text or of _stext, and the fleet's tables count from _stext. False if the
 * distance between the two is not known. ARM64 has kept its head apart, in one aligned block, since
 * Linux 5.11. */
static bool find_stext(const struct perf_file *file, const char *path, uint64_t *address)
{
    if (strstr(path, "]_stext") || strcmp(file->arch, "x86_64") == 0 ||
        machine_named(file->arch) == &machine_i386)
        return true;
    char *rest;
    unsigned long major = strtoul(file->release, &rest, 10);
    unsigned long minor = strtoul(rest + (*rest == '.'), NULL, 10);
    bool known = strcmp(file->arch, "aarch64") == 0 && (major > 5 || (major == 5 && minor >= 11));
    *address += known ? ARM64_HEAD_BYTES : 0;
    return known;
}

bool captured_mapping_place(const struct mapping_record *mapping, const struct perf_file *file,
                            struct kernel_code *kernel)
{
    if (mapping->mode != PERF_RECORD_MISC_KERNEL || mapping->is_data ||
        (*mapping->path != '/' && *mapping->path != '['))
        return false;
    char name[64];
    features_kernel_name(name, mapping->path);
    struct code code = {
        .name = name + 1, .kind = WIRE_MODULE(KERNEL_MODULE), .id = id_of(mapping, file, name)};
    uint64_t start = mapping->start;
    uint64_t end = start + LESSER(mapping->size, UINT64_MAX - start);
    if (strcmp(name, "[kernel]") == 0) {
        code.kind = WIRE_MODULE(KERNEL);
        start = mapping->offset > start && mapping->offset < end ? mapping->offset : start;
        if (start && !find_stext(file, mapping->path, &start))
            code.id.size = 0; /* better no names than wrong ones */
    }
    name[strlen(name) - 1] = '\0';
    /* Where the box hid its addresses the start is 0, and offsets would be addresses. */
    if (start && start < end)
        kernel_code_place(kernel, start, end - start, &code);
    return true;
}
