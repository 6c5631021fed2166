#include "agent/sources/processes/processes.h"

#include "agent/linux/small_file.h"

enum ranking {
    BY_GROWTH,
    BY_SHRINKING,
    BY_SIZE,
    BY_CPU,
    RANKINGS,
};

enum {
    SCAN_GAP_MS = 900,
    NOTABLE_KB = 1024,
    NOTABLE_TICKS = 20,
};

static void probe(struct limitations *limitations)
{
    int fd = oom_kills_open_log();
    limitations_add(limitations, LACKS_KERNEL_LOG, fd < 0);
    file_close(&fd);
}

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    struct processes *processes = state;
    *processes =
        (struct processes){scene, .kills = {.fd = -1, .report = ARENA_ARRAY(arena, struct oom_report, 1)}};
    process_table_init(&processes->table, arena,
                       allotment_note(allotment, "sized_processes", 64 + 192 * allotment->scale), scene->box);
    cgroup_sizes_init(&processes->cgroups, arena, 8 + 16 * allotment->scale);
    allotment_enter(allotment, BUDGET_APPLIANCE, arena);
}

static void survey(void *state)
{
    struct processes *processes = state;
    oom_kills_start(&processes->kills, processes->scene);
    process_table_scan(&processes->table);
    cgroup_sizes_tell(&processes->cgroups, &processes->table, NULL);
    processes->others = (struct resident){0, processes->table.unwatched_kb, processes->table.scanned_ms};
}

static void tend(void *state, int64_t now_ns, bool thorough)
{
    struct processes *processes = state;
    struct scene *scene = processes->scene;
    if (!thorough)
        return;
    oom_kills_read(&processes->kills, scene, &processes->table);
    if (scene->ending ||
        figure_sheet_ms(now_ns) - processes->table.scanned_ms + 1 > SCAN_GAP_MS * scene->governor->divisor)
        process_table_scan(&processes->table);
}

/* Above 0 for one that is worth a line. Between the batches that tell all, and for a process that has gone,
 * only a great change is. */
static int64_t score(const struct processes *processes, const struct watched_process *process,
                     enum ranking ranking)
{
    bool has_gone = process_has_gone(&processes->table, process);
    bool is_due = processes->scene->figures.tells_all && !has_gone;
    int64_t growth_kb = resident_growth_kb(&process->memory);
    int64_t ticks = process->cpu_ticks - process->told_ticks;
    switch (ranking) {
    case BY_GROWTH:
        return is_due || growth_kb >= NOTABLE_KB ? growth_kb : 0;
    case BY_SHRINKING: /* or it would seem to grow for ever */
        return process->was_named && (is_due || -growth_kb >= NOTABLE_KB) ? -growth_kb : 0;
    case BY_SIZE:
        return is_due ? process->memory.rss_kb : 0;
    default:
        return is_due || (!process->was_named && ticks >= NOTABLE_TICKS) ? ticks : 0;
    }
}

static void choose(struct processes *processes, enum ranking ranking)
{
    struct watched_process *best = NULL;
    int64_t most = 0;
    FOR_EACH_WATCHED (process, &processes->table) {
        int64_t own =
            process->is_kernel_thread || process->is_chosen ? 0 : score(processes, process, ranking);
        best = own > most ? process : best;
        most = GREATER(own, most);
    }
    if (best)
        best->is_chosen = true;
}

static struct figure_line line_of(const struct resident *memory)
{
    struct figure_line line = {0};
    figure_put(&line, FIGURE_PROCESS_RSS, memory->rss_kb);
    figure_put(&line, FIGURE_PROCESS_GROWTH, resident_growth_kb(memory));
    return line;
}

/* A process that has had a line keeps its growth until it has another, so that its own sum is right whenever
 * it is told. */
static void settle(struct processes *processes, struct watched_process *process)
{
    struct figure_sheet *sheet = &processes->scene->figures;
    struct resident *memory = &process->memory;
    struct figure_line line = line_of(memory);
    bool has_gone = process_has_gone(&processes->table, process);
    if (has_gone)
        figure_put(&line, FIGURE_PROCESS_ENDED, 1);
    bool is_told = (process->is_chosen || (has_gone && process->was_named)) &&
                   figure_sheet_add(sheet, &line, &memory->told_ms, "%u %s", (uint32_t)process->entry.key,
                                    process->name);
    process->is_chosen = false;
    process->was_named |= is_told;
    if (has_gone) {
        processes->others.told_kb += process->was_named ? 0 : memory->told_kb;
        lru_remove(&processes->table.entries, process);
        return;
    }
    if (!process->was_named && sheet->tells_all) {
        processes->others.rss_kb += memory->rss_kb;
        processes->others.told_kb += memory->told_kb;
        memory->told_ms = sheet->now_ms;
    }
    if (is_told || (!process->was_named && sheet->tells_all))
        memory->told_kb = memory->rss_kb;
    if (sheet->tells_all)
        process->told_ticks = process->cpu_ticks;
}

static void seal(void *state, int64_t *now_ns)
{
    static const int lines[RANKINGS] = {[BY_GROWTH] = 4, [BY_SHRINKING] = 2, [BY_SIZE] = 6, [BY_CPU] = 3};
    (void)now_ns;
    struct processes *processes = state;
    struct process_table *table = &processes->table;
    struct figure_sheet *sheet = &processes->scene->figures;
    for (int ranking = 0; ranking < RANKINGS; ranking++)
        for (int i = 0; i < lines[ranking]; i++)
            choose(processes, ranking);
    for (struct watched_process *process = lru_oldest(&table->entries), *next; process; process = next) {
        next = lru_newer(&table->entries, process);
        settle(processes, process);
    }
    if (processes->kills.counted >= 0)
        figure_put(&sheet->box, FIGURE_OOM_KILLS, processes->kills.counted);
    if (!sheet->tells_all)
        return;
    processes->others.rss_kb += table->unwatched_kb;
    struct figure_line line = line_of(&processes->others);
    figure_sheet_add(sheet, &line, &processes->others.told_ms, "0 " FIGURE_OTHERS);
    processes->others = (struct resident){0, table->unwatched_kb, sheet->now_ms};
    cgroup_sizes_tell(&processes->cgroups, table, sheet);
    table->rereads_kernel_threads = true;
}

static void close_log(void *state)
{
    file_close(&((struct processes *)state)->kills.fd);
}

const struct source process_source = {
    .allocate = allocate, .probe = probe, .survey = survey, .tend = tend, .seal = seal, .close = close_log};
