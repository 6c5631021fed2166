/* Reads a process's mappings and its memory. Both wait for locks that a process may hold while it waits for a
 * file system. */
#pragma once

#include "agent/files/files.h"
#include "agent/linux/procfs.h"

/* As procfs_visit_maps, for executable mappings. The visitor must not ask for files. */
void files_visit_maps(struct files *files, uint32_t pid, uint32_t tid, struct maps_visit *visit);

/* False unless it has read all of it. The size is at most a page of 4K. */
bool files_read_memory(struct files *files, uint32_t pid, uint32_t tid, uint64_t address, void *bytes,
                       size_t size);

/* Where a thread that is blocked entered the kernel. False for one that is not. */
bool files_read_call(struct files *files, uint32_t pid, uint32_t tid, uint64_t *sp, uint64_t *pc);

enum {
    PAGES_AT_ONCE = 128
};

/* Replaces each page's number with its entry in the process's pagemap, or with 0 if the process has gone.
 * False if there is no answer. */
bool files_read_pages(struct files *files, uint32_t pid, uint64_t *pages, size_t count);

/* The start of its command line, with a zero after each argument and at the end. Returns its length. */
size_t files_read_arguments(struct files *files, uint32_t pid, char *text, size_t capacity);
