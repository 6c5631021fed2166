/* Recognises moved code on a live box, by comparing the memory with the files that it may have come from. */
#pragma once

#include "agent/box/proc_reading.h"

/* As a box's examine_copy. */
void copied_code_recognise(struct proc_reader *reader, struct process *process, uint32_t tid,
                           const struct mapping_search *search, uint64_t address);
