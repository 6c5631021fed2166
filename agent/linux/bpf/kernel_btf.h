/* Looks things up in the running kernel's BTF, whose megabytes pass through two small windows. */
#pragma once

#include "common/elf/file_window.h"

struct kernel_btf {
    int fd; /* -1 if the kernel has none, and then nothing is found */
    uint32_t types_start;
    uint32_t types_end;
    uint32_t texts_start;
    uint32_t found_id; /* of the type that was last found */
    struct file_window types;
    struct file_window texts;
};

void kernel_btf_open(struct kernel_btf *btf);

/* Where the type of that kind and name is described, or 0. */
uint32_t kernel_btf_find(struct kernel_btf *btf, unsigned kind, const char *name);

/* A struct's member's offset in bytes, or -1. */
int32_t kernel_btf_member(struct kernel_btf *btf, uint32_t type, const char *name);

/* The name of an enum's value. False if it has none. */
bool kernel_btf_enumerator(struct kernel_btf *btf, uint32_t type, uint32_t value, char *name,
                           size_t capacity);
