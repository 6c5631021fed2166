/* A file's code that a process has copied to anonymous memory at the same address, as is done to put it on
 * huge pages. A JIT may land where a file used to be, so the place alone proves nothing. Each of these is for
 * the anonymous mapping that a search has just found at the address. */
#pragma once

#include "agent/pipeline/attribute/tasks.h"

/* The file that the list shows to have been there before, or NULL. */
const struct mapping *moved_code_origin(const struct mappings *pool, const struct mapping_search *search,
                                        uint64_t address);

/* Puts a copy in front of the anonymous mapping, and takes over the reference to its module, which may be
 * NULL. */
void moved_code_add(struct tasks *tasks, struct process *process, struct mapping_record copy,
                    struct module *module);

/* For memory that cannot be read: adds a copy if the records show one, and else marks the mapping as
 * examined. */
void moved_code_judge(struct tasks *tasks, struct process *process, const struct mapping_search *search,
                      uint64_t address);
