/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/* Reads the CPU's counters as another BPF program begins and ends.
 *
 * The two programs that do it use no argument. Here they are raw tracepoint programs, which any kernel loads,
 * and are never attached. The agent loads their instructions again, as fentry and fexit, for each target. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "agent/linux/bpf/map.h"
#include "agent/linux/bpf/run_meter.h"

char licence[] SEC("license") = "Dual BSD/GPL"; /* bpf_perf_event_read_value is for GPL programs only */

/* The agent sets the sizes. */
MAP(counters, BPF_MAP_TYPE_PERF_EVENT_ARRAY, 1, __u32, __u32);
MAP(orders, BPF_MAP_TYPE_ARRAY, 1, __u32, struct meter_order);
MAP(states, BPF_MAP_TYPE_ARRAY, 1, __u32, struct meter_state);

static __always_inline struct meter_state *state_of(__u32 cpu, __u32 *slot_count)
{
    const struct meter_order *order = bpf_map_lookup_elem(&orders, &cpu);
    if (!order || !order->slot_count)
        return 0;
    __u64 base;
    __asm__ volatile("%0 = %1" : "=r"(base) : "i"(METER_BASE_MARK));
    __u32 key = base + order->state;
    *slot_count = order->slot_count;
    return bpf_map_lookup_elem(&states, &key);
}

/* Where a program interrupts itself, the inner run is the one that is measured. */
SEC("raw_tp")
int perfmote_enter(void *context)
{
    (void)context;
    __u32 cpu = bpf_get_smp_processor_id();
    __u32 slot_count;
    struct meter_state *state = state_of(cpu, &slot_count);
    if (!state)
        return 0;
    state->open = 1;
    for (__u32 slot = 0; slot < CHARGE_SLOTS && slot < slot_count; slot++) {
        /* A read that fails leaves zeros. */
        bpf_perf_event_read_value(&counters, cpu * CHARGE_SLOTS + slot, (void *)&state->start.slots[slot],
                                  sizeof(struct charge_count));
    }
    return 0;
}

SEC("raw_tp")
int perfmote_exit(void *context)
{
    (void)context;
    __u32 cpu = bpf_get_smp_processor_id();
    __u32 slot_count;
    struct meter_state *state = state_of(cpu, &slot_count);
    if (!state || !state->open)
        return 0;
    state->open = 0;
    state->runs++;
    for (__u32 slot = 0; slot < CHARGE_SLOTS && slot < slot_count; slot++) {
        struct bpf_perf_event_value now;
        const struct charge_count *start = &state->start.slots[slot];
        struct charge_count *sum = &state->sum.slots[slot];
        if (bpf_perf_event_read_value(&counters, cpu * CHARGE_SLOTS + slot, &now, sizeof(now)) ||
            !start->enabled_ns || now.enabled < start->enabled_ns)
            continue;
        sum->value += now.counter - start->value;
        sum->enabled_ns += now.enabled - start->enabled_ns;
        sum->running_ns += now.running - start->running_ns;
    }
    return 0;
}

/* What is counted for these two, the first metered and the second not, is the cost of counting. */
SEC("raw_tp")
int perfmote_empty(void *context)
{
    (void)context;
    return 0;
}

SEC("raw_tp")
int perfmote_bare(void *context)
{
    (void)context;
    return 0;
}
