/* Where the kernel and its modules lie in memory, and their build ids. */
#pragma once

#include "common/elf/build_id.h"

struct kernel_range {
    uint64_t start;
    uint64_t size;
    const char *name;
};

typedef void kernel_range_visitor(void *context, const struct kernel_range *range);

/* From _stext on, found without a whole pass over kallsyms. The start is 0 where addresses are hidden. */
struct kernel_range kernel_image_range(void);
void kernel_image_id(struct build_id *id);

/* A module starts with its code. Its size counts its data too, which since Linux 6.4 lies elsewhere, so the
 * range may cover a neighbour. */
void kernel_modules_list(kernel_range_visitor *visit, void *context);
void kernel_module_id(struct build_id *id, const struct kernel_range *module);

/* The offset of a section that is among the last of its code, or 0 if sysfs tells of none. */
uint64_t kernel_module_late_code(const struct kernel_range *module);

/* Whether the sysctls let kallsyms list the code that BPF's compiler makes. */
bool kallsyms_has_bpf(void);

struct kallsyms_entry {
    uint64_t address;
    const char *name;
    const char *module; /* "" for the kernel's own */
    bool is_code;
};

/* Cuts up a line of /proc/kallsyms. */
struct kallsyms_entry kallsyms_parse(char *line);
