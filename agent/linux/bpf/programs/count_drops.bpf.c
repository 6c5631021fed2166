/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/* Counts the hits of the raw tracepoint kfree_skb. It reads nothing of the packet but its interface. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "agent/linux/bpf/blank.h"
#include "agent/linux/bpf/count_drops.h"

#define NAMESPACE_INODE_LEAST 0xe0000000U
#define FRAMES 10

/* 0 if it cannot be read. */
static __always_inline __u64 peek(__u64 address, __u32 size)
{
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    if (BLANK(DROP_BLANK_IS_TYPED))
        return size == sizeof(__u32) ? *(volatile __u32 *)address : *(volatile __u64 *)address;
    __u64 value = 0;
    bpf_probe_read_kernel(&value, size, (void *)address);
    /* NOLINTEND(performance-no-int-to-ptr) */
    return value;
}

/* The device is a packet's third word. A socket's queue may have put something else there, which leads to no
 * namespace. */
static __always_inline __u32 interface_of(__u64 packet)
{
    __u64 word_bytes = BLANK(DROP_BLANK_WORD_BYTES);
    __u64 own = BLANK(DROP_BLANK_NAMESPACE);
    __u64 device = word_bytes ? peek(packet + 2 * word_bytes, word_bytes) : 0;
    if (!device)
        return 0;
    if (own) {
        __u64 namespace = peek(device + BLANK(DROP_BLANK_NAMESPACE_OFFSET), word_bytes);
        __u64 inode = peek(namespace + BLANK(DROP_BLANK_INODE_OFFSET), sizeof(__u32));
        if (inode != own)
            return inode < NAMESPACE_INODE_LEAST ? 0 : DROP_FOREIGN;
    }
    return peek(device + BLANK(DROP_BLANK_INDEX_OFFSET), sizeof(__u32));
}

static __always_inline __u64 caller_of(void *context, __u64 address)
{
    __u64 frames[FRAMES] = {0};
    bpf_get_stack(context, frames, sizeof(frames), 0);
#pragma unroll
    for (int i = 0; i + 1 < FRAMES; i++)
        if (frames[i] == address && frames[i + 1])
            return frames[i + 1];
    return address;
}

static __always_inline void *counts(void)
{
    return (void *)BLANK(DROP_BLANK_COUNTS); /* NOLINT(performance-no-int-to-ptr) */
}

int count_drops(struct bpf_raw_tracepoint_args *context);
int count_drops(struct bpf_raw_tracepoint_args *context)
{
    __u64 spared = BLANK(DROP_BLANK_SPARED_CPUS);
    __u32 cpu = spared ? bpf_get_smp_processor_id() : 0;
    if (cpu < 64 && spared >> cpu & 1)
        return 0;
    struct drop_place place = {context->args[1], 0, interface_of(context->args[0])};
    if (BLANK(DROP_BLANK_HAS_REASON))
        place.reason = context->args[2];
    if (BLANK(DROP_BLANK_WALKS))
        place.address = caller_of(context, place.address);
    __u64 *count = bpf_map_lookup_elem(counts(), &place);
    if (!count) {
        __u64 zero = 0;
        bpf_map_update_elem(counts(), &place, &zero, BPF_NOEXIST);
        count = bpf_map_lookup_elem(counts(), &place);
    }
    if (!count) {
        place = (struct drop_place){0};
        count = bpf_map_lookup_elem(counts(), &place);
    }
    if (count)
        ++*count;
    return 0;
}
