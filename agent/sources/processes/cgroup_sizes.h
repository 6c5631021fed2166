/* The resident memory of each cgroup's own processes. The kernel's figure for a cgroup has its page cache in
 * it, and needs a controller that small kernels lack. */
#pragma once

#include "agent/sources/figure_sheet.h"
#include "agent/sources/processes/process_table.h"

struct cgroup_sizes {
    struct lru entries;
    struct resident others;
};

void cgroup_sizes_init(struct cgroup_sizes *sizes, struct arena *arena, uint32_t capacity);

/* Sums the table, and gives lines to the largest and the fastest growing. With no sheet, it only notes where
 * they start. */
void cgroup_sizes_tell(struct cgroup_sizes *sizes, const struct process_table *table,
                       struct figure_sheet *sheet);
