/* Reads an INI file whose keys are the names of flags. An error names the file and the line. */
#pragma once

#include "common/flags.h"

/* Memory, MEMORY, --memory, state_dir and "state dir" are all spellings of a flag's name. */
void config_file_key(char *key, size_t capacity, const char *spelling);

/* Keys go to `applied`, except those whose bit is set in `outranked`: those go to `set_aside`, so that they
 * are still checked. Both sets have the same table. */
int config_file_read(const char *path, struct flag_set *applied, struct flag_set *set_aside,
                     uint64_t outranked, struct error *error);
