#include "agent/sources/processes/process_table.h"

#include "agent/box/process_name.h"
#include "agent/linux/breather.h"
#include "agent/linux/procfs.h"
#include "agent/sources/figure_sheet.h"
#include "common/text.h"

void process_table_init(struct process_table *table, struct arena *arena, uint32_t capacity,
                        struct live_box *box)
{
    *table = (struct process_table){.box = box};
    lru_init(&table->entries, arena, capacity, sizeof(struct watched_process));
}

/* As its samples are named, if it has had any. */
static void name(struct process_table *table, struct watched_process *process, const char *comm)
{
    uint32_t pid = (uint32_t)process->entry.key;
    const struct process *followed = lru_find(&table->box->attributor->tasks.processes, pid);
    text_copy(process->name, sizeof(process->name), followed ? followed->name : "");
    if (!followed || !followed->name_is_whole || !*process->name)
        process_name_read(table->box->files, pid, process->name);
    if (!*process->name)
        text_copy(process->name, sizeof(process->name), comm);
}

/* A program that has started since the last scan has grown from nothing. A fork begins with what its parent
 * had. */
static void begin(struct process_table *table, struct watched_process *process,
                  const struct process_status *status)
{
    bool is_new = table->scans > 1 && status->started_ticks >= table->scanned_ticks;
    *process = (struct watched_process){
        process->entry,
        {.told_kb = is_new && !status->is_fork ? 0 : status->rss_kb, .told_ms = table->scanned_ms},
        (uint32_t)status->started_ticks,
        .told_ticks = is_new ? 0 : status->cpu_ticks};
}

static bool scan_process(void *context, uint32_t pid)
{
    struct process_table *table = context;
    struct watched_process *process = lru_find(&table->entries, pid);
    struct process_status status;
    if (process && process->is_kernel_thread && !table->rereads_kernel_threads) {
        process->scan = table->scans;
        return true;
    }
    breather_pause();
    if (!procfs_status(pid, &status) || !(status.has_memory || status.is_kernel_thread))
        return true;
    bool is_known = process && process->started_ticks == (uint32_t)status.started_ticks;
    bool spares_room = status.is_kernel_thread && table->entries.count > table->entries.capacity / 2;
    if (!process && (spares_room || !(process = lru_add(&table->entries, pid)))) {
        table->unwatched_kb += status.rss_kb;
        return true;
    }
    if (!is_known)
        begin(table, process, &status);
    uint32_t comm_hash = (uint32_t)hash_bytes(1, status.comm, strlen(status.comm));
    if (comm_hash != process->comm_hash && !status.is_kernel_thread)
        name(table, process, status.comm);
    process->comm_hash = comm_hash;
    process->is_kernel_thread = status.is_kernel_thread;
    process->memory.rss_kb = status.rss_kb;
    process->cpu_ticks = status.cpu_ticks;
    process->scan = table->scans;
    return true;
}

void process_table_scan(struct process_table *table)
{
    uint64_t ticks = procfs_ticks();
    uint32_t now_ms = figure_sheet_ms(monotonic_ns());
    table->scanned_ms = table->scans++ ? table->scanned_ms : now_ms;
    table->unwatched_kb = 0;
    procfs_processes(scan_process, table);
    table->rereads_kernel_threads = false;
    table->scanned_ticks = ticks;
    table->scanned_ms = now_ms;
}

struct watched_process *process_table_note_kill(struct process_table *table, uint32_t pid, const char *comm,
                                                uint32_t rss_kb)
{
    struct watched_process *process = lru_find(&table->entries, pid);
    if (!process && (process = lru_add(&table->entries, pid))) {
        process->memory.told_ms = table->scanned_ms;
        name(table, process, comm);
    }
    if (process) {
        process->memory.rss_kb = rss_kb;
        process->scan = table->scans;
    }
    return process;
}
