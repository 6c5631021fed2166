#include "agent/sources/focus/follower.h"

#include <sched.h>
#include <stdio.h>

#include "agent/box/process_name.h"
#include "agent/linux/procfs.h"
#include "agent/sources/samples/samples.h"
#include "common/log.h"
#include "common/text.h"

#define SCAN_GAP_NS (5 * NS_PER_S)

struct visit {
    struct follower *follower;
    uint32_t pid;
};

static void drop(struct follower *follower, struct followed_thread *thread)
{
    follower->detach(follower, thread);
    lru_remove(&follower->threads, thread);
}

/* An event on a thread goes with it to any CPU. */
static bool keeps_off_sampled_cpus(const struct settings *settings, uint32_t tid)
{
    struct cpus allowed;
    uint64_t shared = sched_getaffinity((pid_t)tid, sizeof(allowed), (cpu_set_t *)(void *)&allowed) < 0;
    for (size_t i = 0; !shared && i < COUNT_OF(allowed.words); i++)
        shared = allowed.words[i] & settings->sampled.words[i];
    return !shared;
}

static bool add_thread(void *context, uint32_t tid)
{
    const struct visit *visit = context;
    struct follower *follower = visit->follower;
    struct followed_thread *thread = lru_find(&follower->threads, tid);
    if (!thread && keeps_off_sampled_cpus(follower->scene->settings, tid))
        return true;
    if (!thread && (thread = lru_add(&follower->threads, tid))) {
        thread->pid = visit->pid;
        if (!follower->attach(follower, thread)) {
            drop(follower, thread);
            thread = NULL;
        }
    }
    if (thread)
        thread->scan = follower->scans;
    else
        scene_lacks(follower->scene, LACKS_THREADS,
                    strchr("RSD", procfs_thread_state(visit->pid, tid) ?: 'X'));
    return true;
}

static bool has_name_like(const struct follower *follower, const char *comm)
{
    for (const char *name = follower->names; *name; name += *name == ',') {
        size_t size = strcspn(name, ",");
        if (LESSER(size, COMM_BYTES - 1) == strlen(comm) && strncmp(name, comm, strlen(comm)) == 0)
            return true;
        name += size;
    }
    return false;
}

/* `comm` is what the kernel called it at its exec, or "". */
static bool is_wanted(const struct follower *follower, uint32_t pid, const char *comm)
{
    char name[PROCESS_NAME_BYTES];
    text_copy(name, sizeof(name), comm);
    if (*name && text_list_has(follower->names, ',', name))
        return true;
    process_name_read(follower->scene->box->files, pid, name);
    return *name && text_list_has(follower->names, ',', name);
}

static bool scan_process(void *follower, uint32_t pid)
{
    char comm[COMM_BYTES];
    if (procfs_comm(pid, pid, comm) && is_wanted(follower, pid, has_name_like(follower, comm) ? comm : ""))
        procfs_threads(pid, add_thread, &(struct visit){follower, pid});
    return true;
}

/* Of that process, or else those that the last scan did not find. */
static void drop_threads(struct follower *follower, uint32_t pid)
{
    for (struct followed_thread *thread = lru_oldest(&follower->threads), *next; thread; thread = next) {
        next = lru_newer(&follower->threads, thread);
        if (pid ? thread->pid == pid : thread->scan != follower->scans)
            drop(follower, thread);
    }
}

static void scan(struct follower *follower)
{
    follower->scans++;
    if (*follower->names && !follower->scene->settings->command.pid)
        procfs_processes(scan_process, follower);
    drop_threads(follower, 0);
    follower->must_scan = false;
    follower->scanned_ns = monotonic_ns();
}

static void take(struct follower *follower, const struct record *record)
{
    struct visit visit = {follower, record->pid};
    struct followed_thread *thread = lru_find(&follower->threads, record->tid);
    if (!*follower->names)
        return;
    if (record->kind == RECORD_EXIT && thread) {
        drop(follower, thread);
    } else if (record->kind == RECORD_FORK && lru_find(&follower->threads, record->parent.tid)) {
        add_thread(&visit, record->tid);
    } else if (record->kind == RECORD_EXEC || (record->kind == RECORD_COMM && record->pid == record->tid)) {
        bool wanted = has_name_like(follower, record->comm) && is_wanted(follower, record->pid, record->comm);
        if (record->kind == RECORD_EXEC && thread && follower->forget)
            follower->forget(follower, record->pid);
        if (record->kind == RECORD_EXEC && !wanted)
            drop_threads(follower, record->pid);
        if (wanted)
            procfs_threads(record->pid, add_thread, &visit);
    } else {
        follower->must_scan |= record->kind == RECORD_LOST || record->kind == RECORD_GAP;
    }
}

static void take_for_all(struct scene *scene, const struct record *record)
{
    for (struct follower *follower = scene->followers; follower; follower = follower->next)
        take(follower, record);
}

bool follower_set(struct follower *follower, const char *names, const char *more_names)
{
    snprintf(follower->names, sizeof(follower->names), "%s%s%s", names, *names && *more_names ? "," : "",
             more_names);
    follower->scene->follow = take_for_all;
    scan(follower);
    /* A command has yet to exec. Its records tell of the rest. */
    const struct sampled_command *command = &follower->scene->settings->command;
    const char *slash = command->pid ? strrchr(*command->words, '/') : NULL;
    if (command->pid && text_list_has(follower->names, ',', slash ? slash + 1 : *command->words))
        add_thread(&(struct visit){follower, (uint32_t)command->pid}, (uint32_t)command->pid);
    if (*names && !follower->threads.count && follower->scans == 1)
        log_info("no process is called %s yet. One that starts later is followed", names);
    return *follower->names;
}

void follower_catch_up(struct follower *follower, int64_t now_ns)
{
    struct scene *scene = follower->scene;
    if (cpu_rings_have_sideband(&scene->samples->rings))
        scene->read(scene);
    if (follower->must_scan && !scene->settings->command.pid &&
        now_ns - follower->scanned_ns > SCAN_GAP_NS * scene->governor->divisor)
        scan(follower);
}

struct perf_event_attr follower_attr(const struct scene *scene, uint64_t config, uint32_t stack_bytes)
{
    struct perf_event_attr attr = scene->samples->rings.setup.samples;
    attr.config = config;
    attr.freq = attr.disabled = 0;
    attr.sample_period = 1;
    attr.sample_type &= ~(uint64_t)(PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD);
    attr.exclude_callchain_kernel = 1;
    attr.sample_stack_user = LESSER(attr.sample_stack_user, stack_bytes);
    return attr;
}
