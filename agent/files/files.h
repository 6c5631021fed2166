/* The only way to a profiled file, or to a process's memory and mappings. It answers with identities, unwind
 * rows, symbols and bytes, and never with a descriptor, since a read can hang too. What does not come in good
 * time is pending, and is to be asked for again later. */
#pragma once

#include "agent/arch/machine.h"
#include "agent/files/allowance.h"
#include "agent/files/module.h"
#include "agent/files/workers.h"

enum file_answer {
    FILE_READY,
    FILE_PENDING,
    FILE_FAILED,
};

/* Finds a module's file. `used_ns` is as for mapped_file_open. It runs where jobs do. */
struct file_opener {
    bool (*open)(const void *context, const struct module *module, int64_t used_ns, struct mapped_file *file);
    const void *context;
};

struct files_capacity {
    uint32_t workers;
    uint32_t unwound; /* files whose tables' places are remembered; 0 if nothing is unwound */
};

struct files {
    struct workers workers;
    struct file_opener opener;
    struct lru open;   /* see descriptors.h */
    struct lru tables; /* see row_job.h */
    struct symbol_stream *streams;
    struct symbol_stream *stream; /* that is being read, or NULL */
    struct allowance hashed;      /* bytes of large files that have no build id */
    uint64_t root_device;
    uint64_t allowed_ns; /* CPU time of work under any allowance, until the owner takes it */
};

/* If the workers are to be started, the arena must be shared memory. */
void files_init(struct files *files, struct arena *shared, struct files_capacity capacity,
                struct file_opener opener);

/* Reads the module's build id, and what symbols it has. Its file is then held open until files_let_go. */
enum file_answer files_identify(struct files *files, struct module *module, int64_t used_ns);

/* Whether the module's inode can be seen to hold other content now. */
bool files_changed(struct files *files, const struct module *module);

/* Closes what could block an unmount; and with `all`, whatever else is neither held nor in use. */
void files_end_round(struct files *files, bool all);

/* Ends the holds that began before a time. A deleted file keeps its disk space for as long as it is held. */
void files_let_go(struct files *files, int64_t before_ns);

/* The CPU time of the caller and the workers. */
int64_t files_cpu_ns(const struct files *files);

/* Takes an amount from an allowance, for work that began at that CPU time. */
void files_charge(struct files *files, struct allowance *allowance, size_t amount, int64_t began_ns);
