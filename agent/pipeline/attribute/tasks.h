/* Threads' names and processes' mappings, as they were at the time of the record in hand.
 *
 * Both are caches. Sideband records keep them current; what is not in them, or may have missed a record, is
 * asked of the box. A process that wants more than its share has its own list thinned. */
#pragma once

#include "agent/pipeline/attribute/box.h"
#include "common/clock.h"

/* In both, `stale` says that a record may have been lost: the entry then holds only up to `read_ns`.
 * If it has `followed` a record since it was read, it holds only up to the next gap. */
struct thread {
    struct lru_entry entry;
    char comm[COMM_BYTES];
    int64_t read_ns;
    bool named;
    bool exited;
    bool stale;
    bool followed;
    /* Only where cgroups are read from /proc. */
    uint32_t cgroup_round;
    uint64_t cgroup_key;
};

struct process {
    struct lru_entry entry;
    int64_t read_ns;
    int64_t born_ns;       /* 0 if it is not known */
    uint64_t reused_start; /* around all the places where it has put other code than was there before */
    uint64_t reused_end;
    mapping_list mappings;
    uint32_t parent;    /* 0 if it is not known */
    uint32_t tried_tid; /* through which it could not be read */
    uint32_t tried_round;
    uint32_t mapless_round; /* in which it was found to have no perf-PID.map */
    bool known : 1;
    bool exited : 1;
    bool stale : 1;
    bool followed : 1;
    bool awaits_program : 1; /* it has exec'd, and mapped nothing yet */
    bool name_is_whole : 1;  /* or all has been tried to make it so */
    /* What it was started as, which the kernel cuts to 15 bytes. "" if that is not known. */
    char name[PROCESS_NAME_BYTES];
};

struct task_capacity {
    uint32_t processes;
    uint32_t threads;
    uint32_t mappings;
    uint32_t weight_max; /* of one process's list. Each frame may have to walk it */
    /* These two suit a box that cannot read a task again. Up to this weight, an exec leaves the old program
     * for the stacks that still reach into it, as in perf; and what has exited stays until its room is
     * needed. */
    uint32_t weight_past_exec;
    bool keeps_exited;
};

struct tasks {
    struct lru threads;
    struct lru processes;
    struct mappings mappings;
    struct modules *modules;
    struct box *box;
    struct task_capacity capacity;
    int64_t time_ns;    /* of the record in hand */
    uint32_t round;     /* a reading of the rings, which the box counts */
    uint32_t gap_round; /* the last in which sideband was lost */
    /* A task is still sampled for a while after its exit record, so it is forgotten this many exits later. */
    uint32_t exited[64];
    size_t exits;
    bool overflowed; /* a frame went unplaced for want of room */
    bool evicted;    /* a task that has not ended, or some of its mappings */
};

void tasks_init(struct tasks *tasks, struct arena *arena, struct task_capacity capacity,
                struct modules *modules, struct box *box);

/* Both take NULL. */
void tasks_forget_thread(struct tasks *tasks, struct thread *thread);
void tasks_forget_process(struct tasks *tasks, struct process *process);

/* Takes a comm, exec, fork, exit or mapping record. */
void tasks_follow(struct tasks *tasks, const struct record *record);

/* Sideband has been lost, and more may be in this round. */
void tasks_note_gap(struct tasks *tasks);

/* A thread with its process, and that one's ancestors as far as they are known. */
struct file_user tasks_user(const struct tasks *tasks, uint32_t pid, uint32_t tid);

/* Neither returns NULL. The entry is valid until the next call. */
struct thread *tasks_thread(struct tasks *tasks, uint32_t pid, uint32_t tid);
struct process *tasks_process(struct tasks *tasks, uint32_t pid, uint32_t tid);

/* Both put a mapping in front, and are false if there is no room. The process must be the one that was last
 * asked for. A node brings a reference to its module, which is taken over either way. */
bool tasks_add_mapping(struct tasks *tasks, struct process *process, const struct mapping_record *mapping);
bool tasks_add_node(struct tasks *tasks, struct process *process, struct mapping node);

/* Whether a thread's first name would be that, if it were started from a file of this name. */
static inline bool comm_is_of(const char *comm, const char *file_name)
{
    return strncmp(comm, file_name, COMM_BYTES - 1) == 0;
}

void process_set_name(struct process *process, const char *comm);
void process_note_reuse(struct process *process, const struct mapping *node);

/* Now, by the records' clock. In a time namespace the agent's own may be far ahead of that. */
static inline int64_t tasks_now_ns(const struct tasks *tasks)
{
    int64_t now_ns = monotonic_ns();
    return LESSER(now_ns, tasks->time_ns + 10 * NS_PER_S);
}
