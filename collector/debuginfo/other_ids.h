/* The ids, besides its own, under which boxes may report a file that has code. */
#pragma once

#include "collector/debuginfo/questions.h"
#include "common/elf/elf_file.h"

/* Leaves empty those that do not apply. */
void other_ids_derive(struct build_id ids[OTHER_IDS_MAX], const struct elf_file *file, int fd);
