/* Finds a file's tables as the dynamic loader does, through PT_DYNAMIC. It is a step of elf_file_read. */
#pragma once

#include "common/elf/elf_file.h"

/* Fills in what the section headers have not given. The segments must have been read. */
void elf_dynamic_read(struct elf_file *file, int fd, struct file_window *window, struct elf_range dynamic);
