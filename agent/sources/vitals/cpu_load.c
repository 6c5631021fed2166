#include "agent/sources/vitals/cpu_load.h"

#include "agent/linux/cpu_times.h"

enum {
    SECOND_MS_LEAST = 750, /* a reading that is further off is not of one second */
    SECOND_MS_MOST = 1500,
};

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    struct cpu_load *load = scene->load = state;
    *load = (struct cpu_load){scene, .cpu_count = cpus_end(&scene->settings->present), .readings = 1};
    load->cpus = ARENA_ARRAY(arena, struct cpu_account, load->cpu_count);
    load->second_capacity = (uint32_t)GREATER(scene->settings->interval_ns / NS_PER_S, QUIET_INTERVAL_S) + 4;
    load->seconds = arena_take(arena, (size_t)load->second_capacity * load->cpu_count);
    allotment_enter(allotment, BUDGET_APPLIANCE, arena);
}

/* Busy is what is left of the time. The kernel's other columns are sampled at its tick, which misses much of
 * what interrupts an idle CPU. */
static void take_cpu(void *state, unsigned number, const uint32_t ticks[CPU_COLUMNS])
{
    struct cpu_load *load = state;
    if (number >= load->cpu_count || !cpus_has(&load->scene->settings->sampled, number))
        return;
    struct cpu_account *cpu = &load->cpus[number];
    uint32_t now_ms = figure_sheet_ms(monotonic_ns());
    struct cpu_account now = {now_ms, load->readings,
                              (ticks[CPU_IDLE] + ticks[CPU_IOWAIT] + ticks[CPU_STEAL]) * CPU_TICK_MS,
                              .ticks = {ticks[CPU_IRQ], ticks[CPU_SOFTIRQ], ticks[CPU_STEAL]}};
    load->has_steal |= ticks[CPU_STEAL] > 0;
    if (cpu->reading + 1 == load->readings) {
        int32_t busy_ms = (int32_t)(now_ms - cpu->read_ms - (now.rest_ms - cpu->rest_ms)) - cpu->excess_ms;
        now.excess_ms = LESSER(GREATER(-busy_ms, 0), 3 * CPU_TICK_MS);
        now.second_ms = cpu->second_ms + (now_ms - cpu->read_ms);
        now.second_busy_ms = cpu->second_busy_ms + (uint32_t)GREATER(busy_ms, 0);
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
    load->readings++;
    cpu_times_visit(take_cpu, load);
}

static void add_second(struct cpu_load *load)
{
    if (load->second_count == load->second_capacity) /* a reload has made the interval longer */
        load->scene->seal(load->scene);
    uint8_t *percent = load->seconds + load->second_count++ * load->cpu_count;
    for (struct cpu_account *cpu = load->cpus; cpu < load->cpus + load->cpu_count; cpu++) {
        *percent++ =
            cpu->second_ms < SECOND_MS_LEAST || cpu->second_ms > SECOND_MS_MOST
                ? WIRE_LOAD_UNKNOWN
                : (uint8_t)LESSER((100 * cpu->second_busy_ms + cpu->second_ms / 2) / cpu->second_ms, 100);
        cpu->second_ms = cpu->second_busy_ms = 0;
    }
}

/* Seconds are the wall clock's, so that boxes that know the time agree on them. */
static int64_t tick(void *state, int64_t now_ns)
{
    struct cpu_load *load = state;
    if (now_ns < load->next_ns)
        return load->next_ns;
    if (load->next_ns) {
        read_accounts(load);
        int64_t late_seconds =
            LESSER((now_ns - load->next_ns + NS_PER_S / 2) / NS_PER_S, load->second_capacity);
        for (int64_t i = 0; i <= late_seconds; i++) {
            add_second(load);
            load->second_ns = now_ns - (late_seconds - i) * NS_PER_S;
        }
    }
    int64_t wait_ns = NS_PER_S - clock_ns(CLOCK_REALTIME) % NS_PER_S;
    return load->next_ns =
               monotonic_ns() + wait_ns + (load->next_ns && wait_ns < NS_PER_S / 2 ? NS_PER_S : 0);
}

static void seal(void *state, int64_t *now_ns)
{
    struct cpu_load *load = state;
    struct figure_line *box = &load->scene->figures.box;
    WireFigures *wire = &load->scene->figures.wire;
    wire->second_loads = wire_bytes(load->seconds, (size_t)load->second_count * load->cpu_count);
    wire->second_cpus = load->second_count ? load->cpu_count : 0;
    wire->second_age_ms = load->second_count ? figure_sheet_ms(GREATER(*now_ns - load->second_ns, 0)) : 0;
    load->second_count = 0;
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

const struct source cpu_load_source = {
    .allocate = allocate, .start = read_accounts, .tick = tick, .seal = seal};
