/* The process that touches profiled files, so that one which never answers cannot stop the loop.
 *
 * Each of its threads has a desk in shared memory. The loop fills in the form on a free desk, and waits for
 * the job for as long as it can afford to. After that it goes on, and the job's subject, such as a file
 * system, is stalled until the thread comes back. It is a process because a thread that waits for a FUSE
 * server cannot be killed, and neither could its process end. Until it has been started, jobs run in the
 * caller. */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "common/arena.h"
#include "common/error.h"

enum {
    WORKERS_MAX = 8,
    FORM_BYTES = 9 * 1024 + 256,
};

#define FORM_FITS(type) _Static_assert(sizeof(type) <= FORM_BYTES, "a desk has room for the form")

/* It may use only its form and shared memory, since the loop may have moved on. */
typedef void file_job(void *form);

struct worker_hooks {
    void (*confine)(const void *context); /* in each thread */
    bool (*can_wait)(const void *context);
    bool (*is_behind)(const void *context); /* so that another job might cost samples */
    const void *context;
};

struct workers {
    uint8_t *desks;
    size_t desk_bytes;
    uint32_t count;
    uint32_t offered;
    uint64_t subjects[WORKERS_MAX];
    struct worker_hooks hooks;
    pid_t pid; /* 0 unless the process is there */
    clockid_t cpu_clock;
    int cpu; /* to which its first thread is tied, or -1 */
    bool died;
};

/* A job finds the extra bytes after its form, as the last job on that desk left them. */
void workers_init(struct workers *workers, struct arena *shared, uint32_t count, size_t extra_bytes);
int workers_start(struct workers *workers, struct worker_hooks hooks, struct error *error);

/* Waits a moment for the process, which may never end. */
void workers_stop(struct workers *workers);

/* False once the process has died. */
bool workers_alive(struct workers *workers);

bool workers_stalled(const struct workers *workers, uint64_t subject);
uint32_t workers_stalled_count(const struct workers *workers);

/* A form to fill in, or NULL if the subject is stalled or no desk is free. */
void *workers_offer(struct workers *workers, uint64_t subject);

/* Runs a job on the form that was offered last. False if it has not ended: the form is then no longer the
 * caller's, and is given to `tidy` in the end, unless that is NULL. */
bool workers_run(struct workers *workers, file_job *job, file_job *tidy);
