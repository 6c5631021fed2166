/* The stubs through which x86 and Arm code calls into other files. No symbol names a stub. But each
 * jumps through a slot of the GOT, and the slot's relocation says where to. */
#pragma once

#include "common/elf/elf_file.h"

enum {
    PLT_STUB_BYTES_MAX = 24
};

struct plt_stub {
    uint64_t slot; /* its address */
    size_t size;   /* 0 if there is no stub */
};

/* What a stub's address is a multiple of; 0 for a machine whose stubs are not known. */
size_t plt_alignment(const struct elf_file *file);

/* The stub that starts this code, which is loaded at the address. */
struct plt_stub plt_stub_read(const struct elf_file *file, struct cursor code, uint64_t address);

/* Zero-initialised, it is ready for one file's slots, which are found quickest in order. */
struct plt_search {
    struct plt_place {
        uint64_t first; /* the entries before it are of no use */
        uint64_t next;
    } calls, data;
    uint32_t entries_read;
};

/* Finds where the name of a slot's function is in the file. False if nothing names it, and for every slot
 * once a file has cost millions of reads. */
bool plt_find_name(struct plt_search *search, const struct elf_file *file, int fd, struct file_window *window,
                   uint64_t slot, uint64_t *name_offset);
