/* Sections that are compressed with zstd, which libelf reads only from version 0.189 on, and then only if it
 * was built to. */
#pragma once

#include <libelf.h>

/* A descriptor for a copy of the file, in memory, that has those sections uncompressed. One that is damaged
 * or grows beyond reason is left as it was. -1 if the file has none, or if there is no room for a copy. */
int zstd_sections_expand(Elf *elf);
