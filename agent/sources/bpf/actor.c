#include "agent/sources/bpf/actor.h"

#include <stdlib.h>

#include "agent/linux/procfs.h"
#include "agent/linux/small_file.h"

#define FRESH_NS (5 * NS_PER_MS)

static bool is_visible(const struct record *record)
{
    return record->pid && record->pid != UINT32_MAX;
}

void actor_name(struct live_box *box, const struct record *record, WireBpfEvent *event)
{
    const struct thread *thread =
        is_visible(record) ? tasks_thread(box->reader.tasks, record->pid, record->pid) : NULL;
    event->pid = thread ? record->pid : 0;
    if (thread && thread->named)
        event->comm = wire_text(thread->comm);
    else
        event->missing |= WIRE_MISSING(PROCESS);
}

static void read_actor(struct actor *actor, const struct live_box *box, const struct record *record)
{
    const struct cgroups *cgroups = &box->cgroups;
    const char *controller = (cgroups->polled ? cgroups->polled : &cgroups->stamped)->mount.controller;
    char status[512];
    file_read(status, sizeof(status), "/proc/%u/status", record->pid);
    const char *uid = strstr(status, "\nUid:");
    bool has_cgroup =
        procfs_cgroup(record->pid, record->tid, controller, actor->cgroup, sizeof(actor->cgroup));

    /* /proc first: if it already speaks of a successor, a record says so by now. v1 shows an exiting thread
     * at the root. */
    unsigned fates = proc_reader_fates(&box->reader, record->pid, record->tid);
    bool reused = fates & TASK_REPLACED && fates & TASK_EXITS;
    has_cgroup &= !reused && !(fates & TASK_EXITS && *controller);
    actor->pid = record->pid;
    actor->time_ns = record->time_ns;
    actor->uid = uid ? (uint32_t)strtoul(uid + strlen("\nUid:"), NULL, 10) : 0;
    actor->missing = (uid && !reused ? 0 : WIRE_MISSING(USER)) | (has_cgroup ? 0 : WIRE_MISSING(CGROUP));
}

void actor_describe(struct actor *actor, struct live_box *box, const struct record *record,
                    WireBpfEvent *event)
{
    if (!is_visible(record)) {
        event->missing |= WIRE_MISSING(USER) | WIRE_MISSING(CGROUP);
        return;
    }
    if (actor->pid != record->pid || record->time_ns - actor->time_ns > FRESH_NS)
        read_actor(actor, box, record);
    event->missing |= actor->missing;
    event->uid = actor->missing & WIRE_MISSING(USER) ? 0 : actor->uid;
    event->cgroup = wire_text(actor->missing & WIRE_MISSING(CGROUP) ? "" : actor->cgroup);
}
