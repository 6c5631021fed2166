/* Compares a process's anonymous memory with the files whose code it may be a copy of. */
#pragma once

#include "agent/files/files.h"

struct code_comparison {
    uint32_t pid;
    struct file_user user;
    uint64_t address;
    uint64_t start; /* of the anonymous memory around it */
    uint64_t end;
    /* The file that was mapped there, with an inode of 0 if that is not known; and then the copy. Its path
     * lasts until files are next asked. */
    struct mapping_record mapping;
    bool found;
    size_t lines; /* of /proc/PID/maps, that it has read */
};

/* It fails if /proc has no such memory any more. */
enum file_answer files_compare_code(struct files *files, struct code_comparison *comparison);
