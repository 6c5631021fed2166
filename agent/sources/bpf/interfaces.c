#include "agent/sources/bpf/interfaces.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <sys/ioctl.h>

#include "agent/linux/bpf/listing.h"
#include "agent/linux/netlink.h"
#include "agent/linux/small_file.h"
#include "common/clock.h"
#include "common/hash.h"
#include "common/text.h"

#define EAGER_NS (3 * NS_PER_S)
#define REST_NS (100 * NS_PER_MS)

enum {
    REST_FACTOR = 200, /* times a sweep's CPU time */
    TCX_PROGRAMS_MAX = 64,
    TCX_INGRESS = 46, /* BPF_TCX_INGRESS, which headers before Linux 6.6 lack; egress is the next */
};

/* Where filters may hang. */
struct parent {
    int ifindex;
    uint32_t handle;
};

struct sweep {
    struct interfaces *interfaces;
    struct parent *parents;
    size_t count;
    size_t capacity;
    bool whole;
};

static void note_xdp(struct interfaces *interfaces, struct attachment found, struct cursor xdp)
{
    static const struct {
        const char *hook;
        uint8_t mode;
        uint8_t attribute;
    } modes[] = {
        {"xdp", XDP_ATTACHED_DRV, IFLA_XDP_DRV_PROG_ID},
        {"xdp_generic", XDP_ATTACHED_SKB, IFLA_XDP_SKB_PROG_ID},
        {"xdp_offload", XDP_ATTACHED_HW, IFLA_XDP_HW_PROG_ID},
    };
    struct cursor content = netlink_attribute(xdp, IFLA_XDP_ATTACHED);
    uint8_t mode = cursor_u8(&content);
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        found.hook = modes[i].hook;
        found.program = netlink_u32(xdp, mode == modes[i].mode ? IFLA_XDP_PROG_ID : modes[i].attribute);
        attachments_note(&interfaces->attachments, &found);
    }
}

static void note_tcx(struct interfaces *interfaces, struct attachment found)
{
    for (int egress = 0; egress < 2 && interfaces->has_tcx; egress++) {
        uint32_t ids[TCX_PROGRAMS_MAX];
        uint32_t count = COUNT_OF(ids);
        int result = bpf_prog_query((int)found.ifindex, TCX_INGRESS + egress, 0, NULL, ids, &count);
        interfaces->has_tcx = result == 0 || result == -ENODEV || result == -ENOENT;
        found.hook = egress ? "tcx_egress" : "tcx_ingress";
        for (uint32_t i = 0; result == 0 && i < count; i++) {
            found.place = found.program = ids[i];
            attachments_note(&interfaces->attachments, &found);
        }
    }
}

static void take_link(struct interfaces *interfaces, uint16_t type, struct cursor payload, bool sweeping)
{
    struct ifinfomsg link;
    cursor_read(&payload, &link, sizeof(link));
    struct attachment found = {.ifindex = (uint32_t)link.ifi_index};
    text_copy(found.interface, sizeof(found.interface), netlink_text(payload, IFLA_IFNAME));
    struct cursor xdp = netlink_attribute(payload, IFLA_XDP);
    if (link.ifi_family != AF_UNSPEC) /* a bridge speaks of its ports in the same messages */
        return;
    if (type == RTM_DELLINK)
        attachments_end(&interfaces->attachments, found.ifindex, 0);
    else if (xdp.at)
        note_xdp(interfaces, found, xdp);
    if (sweeping)
        note_tcx(interfaces, found);
}

static void take_filter(struct interfaces *interfaces, uint16_t type, struct cursor payload)
{
    static const char *const hooks[] = {"tc", "tc_ingress", "tc_egress"};
    struct tcmsg filter;
    cursor_read(&payload, &filter, sizeof(filter));
    bool on_interface = TC_H_MAJ(filter.tcm_parent) == TC_H_MAJ(TC_H_CLSACT);
    /* A sweep looks at neither the classes of a qdisc nor shared blocks. */
    if (strcmp(netlink_text(payload, TCA_KIND), "bpf") != 0 || !filter.tcm_handle ||
        filter.tcm_ifindex <= 0 || (!on_interface && TC_H_MIN(filter.tcm_parent)))
        return;
    const uint32_t place[] = {TC_H_MAJ(filter.tcm_parent), filter.tcm_handle, TC_H_MAJ(filter.tcm_info),
                              netlink_u32(payload, TCA_CHAIN)};
    struct attachment found = {
        .hook = hooks[on_interface + (filter.tcm_parent == TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS))],
        .ifindex = (uint32_t)filter.tcm_ifindex,
        .place = (uint32_t)hash_bytes(0, place, sizeof(place)),
        .program =
            type == RTM_NEWTFILTER ? netlink_u32(netlink_attribute(payload, TCA_OPTIONS), TCA_BPF_ID) : 0,
    };
    struct ifreq request = {.ifr_ifindex = filter.tcm_ifindex};
    if (ioctl(interfaces->ask_fd, SIOCGIFNAME, &request) == 0)
        text_copy(found.interface, sizeof(found.interface), request.ifr_name);
    attachments_note(&interfaces->attachments, &found);
}

static void take_notification(void *context, uint16_t type, struct cursor payload)
{
    struct interfaces *interfaces = context;
    if (type == RTM_NEWLINK || type == RTM_DELLINK)
        take_link(interfaces, type, payload, false);
    else if (type == RTM_NEWTFILTER || type == RTM_DELTFILTER)
        take_filter(interfaces, type, payload);
    /* Filters that go with their qdisc or their chain get no word of their own. */
    if (type == RTM_DELQDISC || type == RTM_DELTFILTER)
        interfaces_expect(interfaces, BPF_PROG_TYPE_SCHED_CLS);
}

static uint8_t *take_buffer(const struct interfaces *interfaces)
{
    interfaces->scratch->used = 0;
    return arena_take(interfaces->scratch, NETLINK_BUFFER_BYTES);
}

void interfaces_listen(struct interfaces *interfaces)
{
    interfaces->attachments.time_ns = monotonic_ns();
    interfaces->attachments.window_ns = 0;
    if (interfaces->listen_fd >= 0 &&
        !netlink_drain(interfaces->listen_fd, take_buffer(interfaces), take_notification, interfaces))
        interfaces_expect(interfaces, BPF_PROG_TYPE_SCHED_CLS);
}

static bool is_for_network(uint32_t program_type)
{
    return program_type == BPF_PROG_TYPE_XDP || program_type == BPF_PROG_TYPE_SCHED_CLS || !program_type;
}

void interfaces_expect(struct interfaces *interfaces, uint32_t program_type)
{
    if (is_for_network(program_type))
        interfaces->eager_ns = monotonic_ns() + EAGER_NS;
}

static void add_parent(struct sweep *sweep, int ifindex, uint32_t handle)
{
    sweep->whole &= sweep->count < sweep->capacity;
    if (sweep->count < sweep->capacity)
        sweep->parents[sweep->count++] = (struct parent){ifindex, handle};
}

static void take_listed(void *context, uint16_t type, struct cursor payload)
{
    struct sweep *sweep = context;
    struct tcmsg qdisc;
    if (type == RTM_NEWLINK) {
        take_link(sweep->interfaces, type, payload, true);
    } else if (type == RTM_NEWTFILTER) {
        take_filter(sweep->interfaces, type, payload);
    } else if (cursor_read(&payload, &qdisc, sizeof(qdisc)),
               strcmp(netlink_text(payload, TCA_KIND), "clsact") == 0) {
        add_parent(sweep, qdisc.tcm_ifindex, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS));
        add_parent(sweep, qdisc.tcm_ifindex, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS));
    } else if (qdisc.tcm_handle) { /* a default qdisc has no handle, and no filters */
        add_parent(sweep, qdisc.tcm_ifindex, qdisc.tcm_handle);
    }
}

static bool list_all(struct interfaces *interfaces)
{
    uint8_t *buffer = take_buffer(interfaces);
    struct arena *scratch = interfaces->scratch;
    struct sweep sweep = {interfaces, (void *)(scratch->block + scratch->used), 0,
                          (scratch->size - scratch->used) / sizeof(struct parent), true};
    const struct {
        struct ifinfomsg link;
        struct rtattr attribute;
        uint32_t mask;
    } links = {.attribute = {RTA_LENGTH(sizeof(uint32_t)), IFLA_EXT_MASK}, .mask = RTEXT_FILTER_SKIP_STATS};
    struct tcmsg request = {0};
    bool whole =
        netlink_list(interfaces->ask_fd, RTM_GETLINK, &links, sizeof(links), buffer, take_listed, &sweep);
    /* A kernel without traffic control refuses this, and has no filters. */
    bool has_tc = netlink_list(interfaces->ask_fd, RTM_GETQDISC, &request, sizeof(request), buffer,
                               take_listed, &sweep);
    for (size_t i = 0; i < sweep.count; i++) {
        request =
            (struct tcmsg){.tcm_ifindex = sweep.parents[i].ifindex, .tcm_parent = sweep.parents[i].handle};
        whole &= netlink_list(interfaces->ask_fd, RTM_GETTFILTER, &request, sizeof(request), buffer,
                              take_listed, &sweep);
    }
    return whole && sweep.whole && (has_tc || !sweep.count);
}

static bool may_find_any(const struct attachments *attachments)
{
    FOR_EACH_PROGRAM (program, attachments->registry)
        if (!program->gone && is_for_network(program->type))
            return true;
    return attachments->count || attachments->registry->overflowed || !bpf_programs_listable();
}

static void sweep(struct interfaces *interfaces, int64_t now_ns)
{
    struct attachments *attachments = &interfaces->attachments;
    int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    attachments->time_ns = now_ns;
    attachments->window_ns = attachments->preexisting ? 0 : now_ns - interfaces->swept_ns;
    interfaces->swept_ns = now_ns;
    if (!may_find_any(attachments))
        return;
    attachments_begin_sweep(attachments);
    if (list_all(interfaces))
        attachments_end_sweep(attachments);
    interfaces->rested_ns =
        now_ns + GREATER(REST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns), REST_NS);
}

void interfaces_tend(struct interfaces *interfaces, bool due)
{
    int64_t now_ns = monotonic_ns();
    if (due)
        interfaces->eager_ns = GREATER(interfaces->eager_ns, now_ns);
    if (interfaces->ask_fd < 0 || interfaces->eager_ns <= interfaces->swept_ns ||
        now_ns < interfaces->rested_ns)
        return;
    interfaces_listen(interfaces);
    sweep(interfaces, now_ns);
}

bool interfaces_start(struct interfaces *interfaces, struct arena *scratch)
{
    interfaces->scratch = scratch;
    interfaces->has_tcx = true;
    interfaces->listen_fd = netlink_open(RTMGRP_LINK | RTMGRP_TC);
    interfaces->ask_fd = netlink_open(0);
    if (interfaces->listen_fd < 0 || interfaces->ask_fd < 0) {
        interfaces_stop(interfaces);
        return false;
    }
    interfaces->attachments.preexisting = true;
    sweep(interfaces, monotonic_ns());
    interfaces->attachments.preexisting = false;
    return true;
}

void interfaces_stop(struct interfaces *interfaces)
{
    file_close(&interfaces->listen_fd);
    file_close(&interfaces->ask_fd);
}
