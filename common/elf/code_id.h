/* The id of a file that has no build id. It depends only on the executable segments' bytes and addresses, so
 * it is the same before and after strip or sstrip. Ids are stored, so the way to derive one must not change.
 */
#pragma once

#include "common/elf/elf_file.h"

struct build_id code_id_derive(const struct elf_file *file, int fd);
