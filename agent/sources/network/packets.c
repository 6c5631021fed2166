#include "agent/sources/network/packets.h"

#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <stdlib.h>

#include "agent/linux/netlink.h"
#include "agent/linux/small_file.h"
#include "common/text.h"

/* These forward established flows in hardware. */
#define OFFLOAD_MODULES                                                                                      \
    "hw_nat mtkhnat mtk_hnat mtk_ppe ecm qca_nss_drv qca_nss_ppe pktrunner bdmf pktflow fcache cmm fci "     \
    "nf_flow_table_hw"

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    struct packets *packets = scene->packets = state;
    *packets = (struct packets){scene, .fd = -1};
    lru_init(&packets->links, arena, allotment_note(allotment, "interfaces", 16 + 32 * allotment->scale),
             sizeof(struct link));
    allotment_enter(allotment, BUDGET_APPLIANCE, arena);
}

/* Whether what it receives is new to the namespace. A bridge, a bond, a VLAN, a tunnel or a switch's port
 * receives again what another interface has, unless that one is in another namespace. */
static bool is_entry(const struct ifinfomsg *header, struct cursor attributes)
{
    const char *kind = netlink_text(netlink_attribute(attributes, IFLA_LINKINFO), IFLA_INFO_KIND);
    if (netlink_attribute(attributes, IFLA_LINK_NETNSID).at || text_list_has("veth netkit can", ' ', kind))
        return true;
    uint32_t lower = netlink_u32(attributes, IFLA_LINK);
    if (header->ifi_flags & IFF_LOOPBACK || (lower && lower != (uint32_t)header->ifi_index))
        return false;
    return !*kind || (strcmp(kind, "tun") == 0 && header->ifi_type == ARPHRD_ETHER);
}

static void count(struct packets *packets, struct link *link, struct cursor content, bool is_entry)
{
    struct rtnl_link_stats64 stats = {0};
    cursor_read(&content, &stats, LESSER(content.left, sizeof(stats)));
    const uint64_t totals[LINK_COUNTS] = {stats.rx_packets, stats.rx_bytes,   stats.tx_packets,
                                          stats.tx_bytes,   stats.rx_errors,  stats.rx_missed_errors,
                                          stats.tx_errors,  stats.rx_dropped, stats.tx_dropped};
    for (size_t i = 0; i < LINK_COUNTS; i++) {
        uint64_t more = counter_increase(link->totals[i], totals[i]);
        link->totals[i] = totals[i];
        link->untold[i] += more;
        packets->received += is_entry && i == LINK_RX_PACKETS ? more : 0;
        packets->received_bytes += is_entry && i == LINK_RX_BYTES ? more : 0;
    }
}

/* One that is new since the start counts from zero. */
static void take_link(void *context, uint16_t type, struct cursor payload)
{
    struct packets *packets = context;
    struct ifinfomsg header;
    cursor_read(&payload, &header, sizeof(header));
    struct cursor stats = netlink_attribute(payload, IFLA_STATS64);
    if (type != RTM_NEWLINK || !stats.at)
        return;
    struct link *link = lru_find(&packets->links, (uint32_t)header.ifi_index);
    if (!link && (link = lru_add(&packets->links, (uint32_t)header.ifi_index)))
        link->told_ms = packets->listed_ms;
    scene_lacks(packets->scene, LACKS_TABLE_ROOM, !link);
    if (!link)
        return;
    bool has_history = !link->listing && (packets->listings == 1 || packets->overflowed);
    link->listing = packets->listings;
    text_copy(link->name, sizeof(link->name), netlink_text(payload, IFLA_IFNAME));
    uint64_t before = link->untold[LINK_RX_PACKETS];
    count(packets, link, stats, !has_history && is_entry(&header, payload));
    if (has_history)
        memset(link->untold, 0, sizeof(link->untold));
    packets->passed += header.ifi_flags & IFF_LOOPBACK ? 0 : link->untold[LINK_RX_PACKETS] - before;
    packets->may_offload |= netlink_attribute(payload, IFLA_PHYS_SWITCH_ID).at != NULL;
}

/* A list is spoilt by any change to the interfaces, and what it had has been counted all the same. */
static bool list_links(struct packets *packets)
{
    bool is_whole = false;
    packets->listings++;
    for (int tries = 0; tries < 3 && !is_whole; tries++)
        is_whole = netlink_list(packets->fd, RTM_GETLINK, &(struct ifinfomsg){0}, sizeof(struct ifinfomsg),
                                packets->scene->scratch->block, take_link, packets);
    packets->overflowed = lru_full(&packets->links);
    packets->listed_ms = figure_sheet_ms(monotonic_ns());
    return is_whole;
}

static bool has_offload_module(void)
{
    struct lines lines;
    bool found = false;
    lines_open(&lines, "/proc/modules");
    for (char *line; !found && (line = lines_next(&lines));)
        found = text_list_has(OFFLOAD_MODULES, ' ', lines_word(&line));
    lines_close(&lines);
    return found;
}

/* Since the last call. */
static uint32_t count_processed(struct packets *packets)
{
    struct lines lines;
    uint32_t before = packets->processed;
    packets->processed = 0;
    lines_open(&lines, "/proc/net/softnet_stat");
    for (char *line; (line = lines_next(&lines));)
        packets->processed += (uint32_t)strtoul(line, NULL, 16);
    lines_close(&lines);
    return (uint32_t)GREATER((int32_t)(packets->processed - before), 0);
}

static void start(void *state)
{
    struct packets *packets = state;
    packets->fd = netlink_open(0);
    packets->listed_ms = figure_sheet_ms(monotonic_ns());
    list_links(packets);
    count_processed(packets);
}

/* It leaves a third of the sheet to drops and processes. */
static bool tell(struct link *link, struct figure_sheet *sheet)
{
    struct figure_line line = {0};
    for (size_t i = 0; i < LINK_TRAFFIC; i++)
        figure_put(&line, FIGURE_RX_PACKETS + i, (int64_t)link->untold[i]);
    bool was_used = link->untold[LINK_RX_PACKETS] || link->untold[LINK_TX_PACKETS];
    if (was_used && !(figure_sheet_has_room(sheet, sheet->capacity / 3) &&
                      figure_sheet_add(sheet, &line, &link->told_ms, "%s", link->name)))
        return false;
    link->told_ms = sheet->now_ms;
    memset(link->untold, 0, LINK_TRAFFIC * sizeof(*link->untold));
    return true;
}

static void seal(void *state, int64_t *now_ns)
{
    (void)now_ns;
    struct packets *packets = state;
    struct figure_sheet *sheet = &packets->scene->figures;
    if (packets->fd < 0)
        return;
    bool is_whole = list_links(packets);
    packets->may_offload |= sheet->tells_all && !packets->may_offload && has_offload_module();
    figure_put(&sheet->box, FIGURE_PACKETS, (int64_t)packets->received);
    figure_put(&sheet->box, FIGURE_PACKET_BYTES, (int64_t)packets->received_bytes);
    if (packets->may_offload)
        figure_put(&sheet->box, FIGURE_PACKETS_OFFLOADABLE, (int64_t)packets->received);
    uint32_t processed = count_processed(packets);
    if (processed > packets->passed)
        figure_put(&sheet->box, FIGURE_PACKETS_ELSEWHERE, (int64_t)(processed - packets->passed));
    packets->received = packets->received_bytes = packets->passed = 0;
    for (struct link *link = lru_oldest(&packets->links), *next; link; link = next) {
        next = lru_newer(&packets->links, link);
        bool has_gone = is_whole && link->listing != packets->listings;
        if (!sheet->tells_all && !has_gone && !link->is_overdue)
            continue;
        link->is_overdue = !tell(link, sheet);
        if (has_gone && !link->is_overdue)
            lru_remove(&packets->links, link);
    }
}

static void close_socket(void *state)
{
    file_close(&((struct packets *)state)->fd);
}

const struct source packet_source = {
    .allocate = allocate, .start = start, .seal = seal, .close = close_socket};
