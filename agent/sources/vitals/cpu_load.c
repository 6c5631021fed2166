#include "agent/sources/vitals/cpu_load.h"

#include <stdlib.h>

#include "agent/linux/small_file.h"
#include "common/text.h"

enum column {
    IDLE = 3,
    IOWAIT,
    IRQ,
    SOFTIRQ,
    STEAL,
    COLUMNS,
};

enum {
    TICK_MS = 10
};

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    struct cpu_load *load = state;
    *load = (struct cpu_load){scene, .cpu_count = cpus_end(&scene->settings->present), .readings = 1};
    load->cpus = ARENA_ARRAY(arena, struct cpu_account, load->cpu_count);
    allotment_enter(allotment, BUDGET_APPLIANCE, arena);
}

/* Busy is what is left of the time. The kernel's other columns are sampled at its tick, which misses much of
 * what interrupts an idle CPU. */
static void take_cpu(struct cpu_load *load, struct cpu_account *cpu, char *line, uint32_t now_ms)
{
    uint32_t columns[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++)
        columns[i] = (uint32_t)strtoull(line, &line, 10);
    struct cpu_account now = {now_ms, load->readings,
                              (columns[IDLE] + columns[IOWAIT] + columns[STEAL]) * TICK_MS,
                              .ticks = {columns[IRQ], columns[SOFTIRQ], columns[STEAL]}};
    load->has_steal |= columns[STEAL] > 0;
    if (cpu->reading + 1 == load->readings) {
        int32_t busy_ms = (int32_t)(now_ms - cpu->read_ms - (now.rest_ms - cpu->rest_ms)) - cpu->excess_ms;
        now.excess_ms = LESSER(GREATER(-busy_ms, 0), 3 * TICK_MS);
        load->busy_ms += GREATER(busy_ms, 0);
        for (size_t i = 0; i < CPU_TIMES; i++)
            load->ticks[i] += now.ticks[i] - cpu->ticks[i];
        load->measured = true;
    }
    *cpu = now;
}

static void read_accounts(void *state)
{
    struct cpu_load *load = state;
    struct lines lines;
    lines_open(&lines, "/proc/stat");
    lines_next(&lines); /* the sum */
    uint32_t now_ms = figure_sheet_ms(monotonic_ns());
    load->readings++;
    for (char *line; (line = lines_next(&lines)) && text_after(line, "cpu");) {
        unsigned long number = strtoul(line + strlen("cpu"), &line, 10);
        if (number < load->cpu_count && cpus_has(&load->scene->settings->sampled, (unsigned)number))
            take_cpu(load, &load->cpus[number], line, now_ms);
    }
    lines_close(&lines);
}

static void seal(void *state, int64_t *now_ns)
{
    (void)now_ns;
    struct cpu_load *load = state;
    struct figure_line *box = &load->scene->figures.box;
    read_accounts(load);
    if (!load->measured)
        return;
    figure_put(box, FIGURE_CPU_BUSY, load->busy_ms);
    for (int i = 0; i < CPU_TIMES - !load->has_steal; i++)
        figure_put(box, FIGURE_CPU_IRQ + i, load->ticks[i]);
    load->measured = false;
    load->busy_ms = 0;
    memset(load->ticks, 0, sizeof(load->ticks));
}

const struct source cpu_load_source = {.allocate = allocate, .start = read_accounts, .seal = seal};
