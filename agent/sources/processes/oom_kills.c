#include "agent/sources/processes/oom_kills.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "agent/linux/procfs.h"

#define MISSED_NS_MAX (3600 * NS_PER_S)

enum {
    RECORD_BYTES = 8192, /* the kernel refuses to read into less than a record has */
    /* A firewall that logs may write without end. */
    RECORDS_MAX = 4096,
    START_RECORDS_MAX = 65536,
    UNNAMED_MAX = 16,
};

int oom_kills_open_log(void)
{
    return open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static WireOomProcess describe(const struct sized_process *process)
{
    WireOomProcess wire = WIRE_INIT(OOM_EVENT__PROCESS);
    wire.pid = process->pid;
    wire.name = wire_text(process->name);
    wire.rss_bytes = (uint64_t)process->rss_kb * KIB;
    return wire;
}

static void emit(struct scene *scene, WireOomEvent *event, int64_t time_ns, int64_t window_ns)
{
    pipeline_take_event(scene->pipeline, &(struct audit_event){WIRE_EVENT(OOM_KILL), time_ns, window_ns,
                                                               .subject = WIRE_SUBJECT(oom, event)});
}

/* The table is NULL for a kill that was missed. The log has the ids of the host's PID namespace. */
static void report(struct oom_kills *kills, struct scene *scene, struct process_table *table)
{
    struct oom_kill *kill = &kills->report->kill;
    WireOomProcess victim = describe(&kill->victim);
    WireOomProcess largest[OOM_LARGEST];
    WireOomProcess *pointers[OOM_LARGEST];
    WireOomEvent event = WIRE_INIT(OOM_EVENT);
    if (table && scene->box->host_pids) {
        const struct watched_process *known =
            process_table_note_kill(table, victim.pid, kill->victim.name, kill->victim.rss_kb);
        victim.name = known ? wire_text(known->name) : victim.name;
        memset(kill->largest, 0, sizeof(kill->largest));
        FOR_EACH_WATCHED (process, table)
            if (!process_has_gone(table, process))
                oom_rank(kill->largest, (uint32_t)process->entry.key, process->memory.rss_kb, process->name);
    }
    for (size_t i = 0; i < OOM_LARGEST && kill->largest[i].pid; i++, event.n_largest++) {
        largest[i] = describe(&kill->largest[i]);
        pointers[i] = &largest[i];
    }
    event.victim = &victim;
    event.comm = wire_text(kill->victim.name);
    event.cgroup = wire_text(kill->cgroup);
    event.largest = pointers;
    event.log_sequence = kill->sequence;
    event.missed = !table;
    int64_t now_ns = monotonic_ns();
    if (table)
        emit(scene, &event, LESSER(GREATER(kill->time_ns, kills->read_ns), now_ns), 0);
    else if (now_ns - kill->time_ns < MISSED_NS_MAX)
        emit(scene, &event, now_ns, GREATER(now_ns - kill->time_ns, 0));
}

/* Returns how many kills it found. */
static long read_log(struct oom_kills *kills, struct scene *scene, struct process_table *table)
{
    char *record = (char *)scene->scratch->block;
    long found = 0;
    for (int left = table ? RECORDS_MAX : START_RECORDS_MAX; left && kills->fd >= 0; left--) {
        ssize_t size = read(kills->fd, record, RECORD_BYTES);
        if (size < 0 && errno == EPIPE) /* some have been overwritten */
            continue;
        if (size <= 0)
            break;
        record[size] = '\0';
        if (oom_report_take(kills->report, record)) {
            report(kills, scene, table);
            found++;
        }
    }
    return found;
}

void oom_kills_start(struct oom_kills *kills, struct scene *scene)
{
    kills->fd = oom_kills_open_log();
    if (scene->settings->follows_kill)
        read_log(kills, scene, NULL);
    else
        lseek(kills->fd, 0, SEEK_END);
    kills->counted = procfs_oom_kills();
    kills->read_ns = monotonic_ns();
}

/* The kernel counts a kill before it writes of it, so one without a report is given until the next reading.
 */
void oom_kills_read(struct oom_kills *kills, struct scene *scene, struct process_table *table)
{
    long overdue = kills->unnamed;
    long found = read_log(kills, scene, table);
    long counted = procfs_oom_kills();
    int64_t now_ns = monotonic_ns();
    long unnamed = counted < 0 ? 0 : LESSER(overdue + counted - kills->counted - found, UNNAMED_MAX);
    for (overdue = scene->ending || kills->fd < 0 ? unnamed : LESSER(overdue, unnamed); overdue > 0;
         overdue--, unnamed--)
        emit(scene, &(WireOomEvent)WIRE_INIT(OOM_EVENT), now_ns,
             (kills->fd < 0 ? 1 : 2) * (now_ns - kills->read_ns));
    kills->unnamed = GREATER(unnamed, 0);
    kills->counted = counted;
    kills->read_ns = now_ns;
}
