/* Programs for the tests and the demo. The XDP one splits its time 3:1 between two subprograms. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "agent/linux/bpf/map.h"

char licence[] SEC("license") = "Dual BSD/GPL";

MAP(chain, BPF_MAP_TYPE_PROG_ARRAY, 1, __u32, __u32);

#define MIX(hash) (((hash) ^ (hash) >> 7) * 33)

static __noinline __u64 heavy(__u64 hash)
{
#pragma unroll
    for (int round = 0; round < 900; round++)
        hash = MIX(hash); /* the hot line */
    return hash;
}

static __noinline __u64 light(__u64 hash)
{
#pragma unroll
    for (int round = 0; round < 300; round++)
        hash = MIX(hash); /* a third as hot */
    return hash;
}

SEC("xdp")
int drop_unwanted_packets(struct xdp_md *packet)
{
    __u64 hash = light(heavy(packet->rx_queue_index + 1));
    /* On an emulated board, runs of one length would keep step with the sampling timer. */
    if (bpf_get_prandom_u32() & 1) {
#pragma unroll
        for (int round = 0; round < 100; round++)
            hash = MIX(hash);
    }
    return hash == 42 ? XDP_PASS : XDP_DROP;
}

SEC("xdp")
int call_helper(void *packet)
{
    (void)packet;
    __u64 sum = 0;
#pragma unroll
    for (int round = 0; round < 50; round++)
        sum += bpf_ktime_get_ns(); /* the helper's line */
    return sum == 42 ? XDP_PASS : XDP_DROP;
}

SEC("xdp")
int jump_away(void *packet)
{
    bpf_tail_call(packet, &chain, 0);
    return XDP_PASS;
}

SEC("xdp")
int jumped_to(void *packet)
{
    (void)packet;
    return XDP_DROP;
}

SEC("tc")
int classify(struct __sk_buff *packet)
{
    return packet->len == 42;
}
