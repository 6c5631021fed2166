/* The ELF files below the folders of --symbols, by build id. A thread of its own keeps it current. */
#pragma once

#include <limits.h>
#include <pthread.h>

#include "collector/base/dictionary.h"
#include "collector/debuginfo/reader_link.h"

struct debug_file {
    uint64_t stamp; /* 0 if there is no file */
    struct file_facts facts;
    size_t root_size; /* how much of the path is the folder that was given; 0 for a download */
    char path[PATH_MAX];
};

/* What one scan found. */
struct folder_contents {
    struct dictionary others; /* stamps of the files that are of no use */
    struct dictionary facts;  /* by stamp */
    struct dictionary builds; /* by build id */
    struct dictionary units;  /* by id, the number of the package that has it */
    struct buffer packages;
    struct buffer unit_ids; /* of each package in turn */
    struct buffer paths;
};

struct folder_index {
    const char *const *folders;
    size_t folder_count;
    struct reader_link reader;
    pthread_t thread;
    _Atomic bool stopping;

    pthread_mutex_t lock; /* for what follows */
    pthread_cond_t changed;
    struct folder_contents contents;
    uint64_t scans_wanted;
    uint64_t scans_begun;
    uint64_t scans_ended;
    int64_t scan_cpu_ns; /* of the last */
    int64_t scanned_ns;
};

/* The folders must outlast it. Returns an errno, or 0. */
int folder_index_start(struct folder_index *index, const char *const *folders, size_t count);
void folder_index_stop(struct folder_index *index);

/* Has the folders scanned again if that is cheap or overdue, and waits for it until the deadline. */
void folder_index_refresh(struct folder_index *index, int64_t deadline_ns);

/* Sets the richest file with that id, and one that has its code. Either may be NULL. */
void folder_index_find(struct folder_index *index, WireBytes id, struct debug_file *richest,
                       struct debug_file *with_code);

/* Sets the DWARF package that has a unit, if there is one. */
void folder_index_find_package(struct folder_index *index, uint64_t unit_id, struct debug_file *package);
