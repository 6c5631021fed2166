#include "agent/sources/counters/counter_map.h"

#include <bpf/bpf.h>
#include <errno.h>

unsigned counter_map_cpus(const struct cpus *present)
{
    unsigned limit = CPUS_MAX;
    while (limit > 1 && !cpus_has(present, limit - 1))
        limit--;
    return limit;
}

size_t counter_map_groups(const struct core_plan *plan, size_t *slots)
{
    size_t groups = 0;
    for (*slots = 0; groups < plan->group_count && *slots + plan->groups[groups].size <= CHARGE_SLOTS;
         groups++)
        *slots += plan->groups[groups].size;
    return groups;
}

void counter_map_clear(int map_fd, unsigned cpu)
{
    for (uint32_t key = cpu * CHARGE_SLOTS; key < (cpu + 1) * CHARGE_SLOTS; key++)
        bpf_map_delete_elem(map_fd, &key);
}

int counter_map_fill(int map_fd, const struct cpu_counters *cpu, struct error *error)
{
    for (uint32_t slot = 0; slot < LESSER(cpu->open_slots, CHARGE_SLOTS); slot++)
        if (cpu->fds[slot] >= 0 &&
            bpf_map_update_elem(map_fd, &(uint32_t){cpu->cpu * CHARGE_SLOTS + slot}, &cpu->fds[slot], 0) < 0)
            return error_set(error, errno, "the kernel does not let BPF read these counters: %m");
    return 0;
}

void counter_map_visit(const struct core_plan *plan, struct counter_reading reading,
                       const struct charge_totals *totals, reading_visitor *visit, void *context)
{
    const double *overheads = reading.overheads;
    uint64_t values[CHARGE_SLOTS];
    for (size_t slot = 0; slot < CHARGE_SLOTS; slot++)
        values[slot] = totals->slots[slot].value;
    size_t slots;
    size_t groups = counter_map_groups(plan, &slots);
    for (size_t slot = 0; reading.group < groups; slot += plan->groups[reading.group++].size) {
        reading.enabled_ns = totals->slots[slot].enabled_ns;
        reading.running_ns = totals->slots[slot].running_ns;
        reading.values = &values[slot];
        reading.overheads = overheads ? &overheads[slot] : NULL;
        if (reading.enabled_ns)
            visit(context, &reading);
    }
}
