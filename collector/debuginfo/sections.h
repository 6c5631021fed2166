/* An ELF file's sections, by name. */
#pragma once

#include <gelf.h>

#include "common/cursor.h"

const char *section_name(Elf *elf, const GElf_Shdr *header);

/* The content, inflated if zlib has compressed it; empty if there is none. It lasts as long as the file. */
struct cursor section_content(Elf *elf, const char *name);
