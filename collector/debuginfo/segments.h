/* How a frame's offset becomes an address in an ELF file. The wire's Module says what offsets count from. */
#pragma once

#include <gelf.h>

#include "collector/base/buffer.h"
#include "collector/debuginfo/questions.h"

/* A piece of executable code. */
struct segment {
    uint64_t offset;
    uint64_t address;
    uint64_t size;
    uint64_t file_offset;
    size_t section; /* of a kernel module */
};

/* Each appends the file's segments. `text_start` is the address of _stext. */
void segments_of_program(struct buffer *segments, Elf *elf);
void segments_of_kernel(struct buffer *segments, Elf *elf, uint64_t text_start);
void segments_of_kernel_module(struct buffer *segments, Elf *elf);

/* The one that holds the question's offset, placed as the box has it. Its size is 0 if there is none. */
struct segment segments_find(const struct buffer *segments, const struct question *question);
