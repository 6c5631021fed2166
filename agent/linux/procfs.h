/* What /proc says about processes now. */
#pragma once

#include "agent/linux/perf_record.h"

enum {
    MAPS_LINES_MAX = 65536 /* the default of the sysctl vm.max_map_count */
};

bool procfs_comm(uint32_t pid, uint32_t tid, char comm[COMM_BYTES]);

/* Visits the executable mappings, until the visitor returns false. They are read through a thread, since a
 * process whose main thread has ended shows none of its own. */
void procfs_mappings(uint32_t pid, uint32_t tid,
                     bool (*visit)(void *context, const struct mapping_record *mapping), void *context);

/* The same with a bound, since a process may have any number of mappings. */
struct maps_visit {
    bool (*visit)(void *context, const struct mapping_record *mapping);
    void *context;
    bool with_data; /* those that are not executable too */
    size_t lines_max;
    /* The results. */
    size_t lines;
    bool whole;
};

void procfs_visit_maps(uint32_t pid, uint32_t tid, struct maps_visit *visit);

/* One line of that list, into which the mapping's path then points. */
bool procfs_parse_mapping(char *line, struct mapping_record *mapping, bool with_data);

/* A descriptor for the memory of the thread's process, or -1. */
int procfs_open_memory(uint32_t tid);

struct process_identity {
    uint32_t uid;     /* that its new files get */
    uint32_t own_pid; /* in its own PID namespace */
    bool nested;      /* that is not the agent's */
};

bool procfs_identity(uint32_t tid, struct process_identity *identity);

struct process_status {
    char comm[COMM_BYTES];
    uint64_t started_ticks; /* since boot */
    uint32_t cpu_ticks;
    uint32_t rss_kb;
    bool is_kernel_thread;
    bool has_memory; /* it has none once it is exiting */
    bool is_fork;    /* it has not exec'd since */
};

bool procfs_status(uint32_t pid, struct process_status *status);

/* The time since boot, in the same ticks. */
uint64_t procfs_ticks(void);

/* For how long a process has existed; 0 if it does not. */
int64_t procfs_age_ns(uint32_t pid);

/* Visits process ids, until the visitor returns false. */
void procfs_processes(bool (*visit)(void *context, uint32_t pid), void *context);
void procfs_threads(uint32_t pid, bool (*visit)(void *context, uint32_t tid), void *context);

/* Its letter, as ps shows it; 0 if the thread has gone. */
char procfs_thread_state(uint32_t pid, uint32_t tid);

/* A thread's cgroup in the v1 hierarchy that has `controller`, or in v2 if that is "". */
bool procfs_cgroup(uint32_t pid, uint32_t tid, const char *controller, char *path, size_t capacity);

/* A process's proportional set size, or 0. Rings are left out: only some kernels count them here. */
uint64_t procfs_pss_bytes(int pid);

/* How often the OOM killer has struck since boot; -1 if the kernel does not say. */
long procfs_oom_kills(void);

bool procfs_sees_host_pids(void);
bool procfs_sees_other_users(void);

/* A descriptor for a copy of a task's vDSO, if the task has that width; or -1. */
int procfs_copy_vdso(uint32_t tid, bool is_narrow);
