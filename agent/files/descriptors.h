/* For the jobs in this folder: the one cache of open files. It lies in shared memory, and its descriptors are
 * the workers'. An entry whose subject is stalled is theirs too. */
#pragma once

#include <limits.h>

#include "agent/files/files.h"

/* What may hang, besides file systems and processes. */
enum {
    SUBJECT_KERNEL = 1,
    SUBJECT_JIT_MAPS,
    SUBJECT_CODE_COPIES,
};

struct open_file {
    struct lru_entry entry;
    uint64_t subject;
    struct mapped_file mapped;
    struct code code; /* as it was last identified; it has no name */
    int64_t held_ns;  /* since when it has been kept for its names, or 0 */
    bool identified;  /* and the loop has yet to hear of it */
    bool missing;     /* in this round */
    bool in_use;      /* since files were last tended */
};

/* How each job on a module's file begins. */
struct module_form {
    struct open_file *file;
    struct file_opener opener;
    struct module module;
    char path[PATH_MAX];
};

/* Finds the entry, or makes one without a descriptor. NULL if its subject is stalled, or there is no room. */
struct open_file *descriptors_entry(struct files *files, uint64_t key, uint64_t subject);

/* A form that starts with a module_form, which is filled in; or NULL. */
void *descriptors_offer(struct files *files, const struct module *module);

/* For work that a profile can best do without, which never takes the last desk from the rest. */
void *descriptors_offer_spare(struct files *files, uint64_t subject);

/* In a job: the descriptor of the very content that the module was read from, or -1. */
int descriptors_open(struct module_form *form);

/* False if it has to stay, for now. */
bool descriptors_close(struct files *files, struct open_file *file);
