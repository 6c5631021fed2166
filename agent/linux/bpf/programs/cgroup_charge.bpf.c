/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/* Charges each CPU's counters to the cgroup that ran. It uses only stable helpers on raw tracepoints, so it
 * needs neither tracefs nor the kernel's BTF.
 *
 * Without BTF a program can ask only for the current task's cgroup, and at a switch that is the one leaving.
 * So each task's cgroup is remembered as it leaves, under its address, and predicts the next task's. The
 * counters are read only when the cgroup changes or cannot be predicted. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "agent/linux/bpf/cgroup_charge.h"
#include "agent/linux/bpf/map.h"

char licence[] SEC("license") = "Dual BSD/GPL"; /* bpf_perf_event_read_value is for GPL programs only */

#define TASK_BITS 10

struct cpu_state {
    struct charge_order order;
    __u64 owner;  /* the cgroup that was predicted to be running, or 0 */
    __u64 shared; /* several of the owner's tasks have run since the last reading */
    struct charge_totals last;
    struct charge_totals zeros;
};

struct task_memory {
    __u64 task;
    __u64 cgroup_id;
    __u64 epoch;
};

/* The agent sets the sizes that are 1 here, but for `states` and `epoch`. */
MAP(counters, BPF_MAP_TYPE_PERF_EVENT_ARRAY, 1, __u32, __u32);
MAP(totals, BPF_MAP_TYPE_HASH, 1, struct charge_key, struct charge_totals);
MAP(remainders, BPF_MAP_TYPE_ARRAY, 2 * CHARGE_CORES, __u32, struct charge_totals);
MAP(states, BPF_MAP_TYPE_PERCPU_ARRAY, 1, __u32, struct cpu_state);
MAP(tasks, BPF_MAP_TYPE_ARRAY, 1 << TASK_BITS, __u32, struct task_memory);
MAP(epoch, BPF_MAP_TYPE_ARRAY, 1, __u32, __u64);

static __always_inline void *only_entry(void *map)
{
    __u32 key = 0;
    return bpf_map_lookup_elem(map, &key);
}

static __always_inline struct task_memory *memory_of(__u64 task)
{
    __u32 key = task * 0x9e3779b97f4a7c15 >> (64 - TASK_BITS);
    return bpf_map_lookup_elem(&tasks, &key);
}

static __always_inline struct charge_totals *totals_of(struct cpu_state *state, __u64 cgroup_id)
{
    struct charge_key key = {cgroup_id, state->order.generation, state->order.core};
    struct charge_totals *found = bpf_map_lookup_elem(&totals, &key);
    if (found)
        return found;
    bpf_map_update_elem(&totals, &key, &state->zeros, BPF_NOEXIST);
    found = bpf_map_lookup_elem(&totals, &key);
    __u32 remainder = key.generation * CHARGE_CORES + key.core;
    return found ? found : bpf_map_lookup_elem(&remainders, &remainder);
}

static __always_inline void charge(struct cpu_state *state, __u64 cgroup_id)
{
    struct charge_totals *sum = totals_of(state, cgroup_id);
    __u32 first = bpf_get_smp_processor_id() * CHARGE_SLOTS;
    state->shared = 0;
    if (!sum)
        return;
#pragma nounroll
    for (__u32 slot = 0; slot < CHARGE_SLOTS; slot++) {
        struct bpf_perf_event_value now;
        struct charge_count *last = &state->last.slots[slot];
        if (slot >= state->order.slot_count)
            break;
        if (bpf_perf_event_read_value(&counters, first + slot, &now, sizeof(now)) ||
            now.enabled < last->enabled_ns)
            continue;
        __sync_fetch_and_add(&sum->slots[slot].value, now.counter - last->value);
        __sync_fetch_and_add(&sum->slots[slot].enabled_ns, now.enabled - last->enabled_ns);
        __sync_fetch_and_add(&sum->slots[slot].running_ns, now.running - last->running_ns);
        *last = (struct charge_count){now.counter, now.enabled, now.running};
    }
}

/* If the prediction was wrong, the running task has been moved. What others ran before it is still the
 * owner's. */
static __always_inline void settle(struct cpu_state *state, __u64 current)
{
    charge(state, state->shared ? state->owner : current);
}

SEC("raw_tp/sched_switch")
int perfmote_switch(struct bpf_raw_tracepoint_args *context)
{
    struct cpu_state *state = only_entry(&states);
    if (!state || !state->order.slot_count)
        return 0;
    __u64 leaving = context->args[1];
    __u64 coming = context->args[2];
    __u64 *moves = only_entry(&epoch);
    struct task_memory *left = memory_of(leaving);
    struct task_memory *next = memory_of(coming);
    if (!moves || !left || !next)
        return 0;
    __u64 current = bpf_get_current_cgroup_id();
    __u64 predicted = next->task == coming && next->epoch == *moves ? next->cgroup_id : 0;
    *left = (struct task_memory){leaving, current, *moves};
    if (state->owner == current && predicted == current)
        state->shared = 1;
    else
        settle(state, current);
    state->owner = predicted;
    return 0;
}

/* A new task may have the address of an old one. */
SEC("raw_tp/sched_wakeup_new")
int perfmote_birth(struct bpf_raw_tracepoint_args *context)
{
    struct task_memory *memory = memory_of(context->args[0]);
    if (memory)
        memory->task = 0;
    return 0;
}

/* Tasks have been moved, perhaps the current one, so no prediction holds. */
SEC("raw_tp/cgroup_attach_task")
int perfmote_move(void *context)
{
    (void)context;
    struct cpu_state *state = only_entry(&states);
    __u64 *moves = only_entry(&epoch);
    if (!state || !moves)
        return 0;
    __sync_fetch_and_add(moves, 1);
    __u64 current = bpf_get_current_cgroup_id();
    if (state->order.slot_count)
        charge(state, state->owner ? state->owner : current);
    state->owner = current;
    return 0;
}

/* Charges a task that has not yielded, and takes the agent's next order. */
SEC("raw_tp")
int perfmote_flush(struct charge_order *order)
{
    struct cpu_state *state = only_entry(&states);
    if (!state)
        return 0;
    __u64 current = bpf_get_current_cgroup_id();
    if (order->restart)
        state->last = state->zeros;
    else
        settle(state, current);
    state->owner = current;
    state->order = (struct charge_order){order->generation, order->core, order->slot_count, 0};
    return 0;
}
