/* A capture's records of mappings, which also tell where the kernel and its modules lay. */
#pragma once

#include "agent/pipeline/attribute/kernel_code.h"
#include "agent/replay/perf_file.h"

/* False unless it maps a process's code. Gives it its build id, which is kept in `id`, and an inode of 0
 * exactly if it maps no file. */
bool captured_mapping_complete(struct mapping_record *mapping, const struct perf_file *file,
                               struct build_id *id);

/* False unless it maps the kernel's image or a module. */
bool captured_mapping_place(const struct mapping_record *mapping, const struct perf_file *file,
                            struct kernel_code *kernel);
