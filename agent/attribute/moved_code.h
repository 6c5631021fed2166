/* Recognises a file's code that a process has copied to anonymous memory at the same address, as is done to
 * put it on huge pages. A JIT may land where a file used to be, so the place alone proves nothing: the memory
 * is compared with the file. */
#pragma once

#include "agent/attribute/tasks.h"

/* For the anonymous mapping that the search has just found at the address. If it is a copy, the file's
 * mapping is put in front of it. If not, it is marked as examined, unless a later try may tell more. */
void moved_code_recognise(struct tasks *tasks, struct process *process, uint32_t tid,
                          const struct mapping_search *search, uint64_t address);
