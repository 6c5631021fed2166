#include "agent/sources/network/drop_counters.h"

#include <ctype.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/linux/netlink.h"
#include "agent/linux/small_file.h"
#include "common/text.h"

/* None counts what another of them has. A packet whose TTL runs out is among the InHdrErrors. */
#define SNMP_DROPS                                                                                           \
    "Ip:InHdrErrors Ip:InAddrErrors Ip:InUnknownProtos Ip:InDiscards Ip:OutNoRoutes Ip:ReasmFails "          \
    "Ip:FragFails "                                                                                          \
    "Udp:NoPorts Udp:InErrors Tcp:InErrs IpExt:InNoRoutes IpExt:InTruncatedPkts TcpExt:ListenDrops "         \
    "TcpExt:TCPBacklogDrop "                                                                                 \
    "TcpExt:IPReversePathFilter Ip6InHdrErrors Ip6InTooBigErrors Ip6InNoRoutes Ip6InAddrErrors "             \
    "Ip6InDiscards Ip6OutNoRoutes "                                                                          \
    "Ip6ReasmFails Udp6NoPorts Udp6InErrors"

struct reading {
    struct drop_tally *tally;
    struct packets *packets;
};

void drop_counters_read_links(struct drop_tally *tally, struct packets *packets, enum link_count end)
{
    static const char *const reasons[LINK_COUNTS] = {
        [LINK_RX_ERRORS] = "rx_errors", "rx_missed", "tx_errors", "rx_dropped", "tx_dropped"};
    for (struct link *link = lru_oldest(&packets->links); link; link = lru_newer(&packets->links, link)) {
        for (size_t i = LINK_TRAFFIC; i < end; i++) {
            drop_tally_tell(tally, link->untold[i], reasons[i], link->name, "");
            link->untold[i] = 0;
        }
    }
}

static void take_total(struct drop_tally *tally, const char *name, uint64_t total)
{
    char reason[64];
    text_copy(reason, sizeof(reason), name);
    for (char *letter = reason; *letter; letter++)
        *letter = (char)(*letter == ':' ? '_' : tolower((uint8_t)*letter));
    drop_tally_tell(tally, drop_tally_rise(tally, hash_bytes(0, name, strlen(name)), total), reason, "", "");
}

/* A root's count has those of the qdiscs below it. */
static void take_qdisc(void *context, uint16_t type, struct cursor payload)
{
    const struct reading *reading = context;
    struct tcmsg header;
    struct tc_stats stats = {0};
    cursor_read(&payload, &header, sizeof(header));
    struct cursor content = netlink_attribute(payload, TCA_STATS);
    const struct link *link = lru_find(&reading->packets->links, (uint32_t)header.tcm_ifindex);
    if (type != RTM_NEWQDISC || !link ||
        (header.tcm_parent != TC_H_ROOT && header.tcm_parent != TC_H_INGRESS))
        return;
    cursor_read(&content, &stats, LESSER(content.left, sizeof(stats)));
    uint64_t key = (uint64_t)header.tcm_parent << 32 | (uint32_t)header.tcm_ifindex;
    drop_tally_tell(reading->tally, drop_tally_rise(reading->tally, key, stats.drops),
                    header.tcm_parent == TC_H_ROOT ? "qdisc" : "tc_ingress", link->name, "");
}

/* Each CPU has a line of hexadecimal numbers. */
static void read_column(struct drop_tally *tally, const char *path, bool has_titles, int column,
                        const char *reason)
{
    struct lines lines;
    uint32_t total = 0;
    if (lines_open(&lines, "%s", path) < 0)
        return;
    if (has_titles)
        lines_next(&lines);
    for (char *line; (line = lines_next(&lines));) {
        for (int i = 0; i < column; i++)
            lines_word(&line);
        total += (uint32_t)strtoul(line, NULL, 16);
    }
    lines_close(&lines);
    take_total(tally, reason, total);
}

/* A line of names, and then one of numbers; or for IPv6, a name and its number. */
static void read_snmp(struct drop_tally *tally, const char *file, char *titles)
{
    struct lines lines;
    lines_open(&lines, "/proc/net/%s", file);
    for (char *line; (line = lines_next(&lines));) {
        char *names = memcpy(titles, line, strlen(line) + 1);
        const char *group = lines_word(&names);
        if (text_list_has(SNMP_DROPS, ' ', group))
            take_total(tally, group, strtoull(names, NULL, 10));
        if (!strchr(group, ':') || !(line = lines_next(&lines)))
            continue;
        for (lines_word(&line); *names;) {
            char name[64];
            snprintf(name, sizeof(name), "%s%s", group, lines_word(&names));
            uint64_t total = strtoull(line, &line, 10);
            if (total && text_list_has(SNMP_DROPS, ' ', name))
                take_total(tally, name, total);
        }
    }
    lines_close(&lines);
}

void drop_counters_read_stack(struct drop_tally *tally, struct packets *packets)
{
    static const char *const files[] = {"snmp", "netstat", "snmp6"};
    enum {
        SOFTNET_DROPPED = 1,
        CONNTRACK_DROP = 10,
    };
    uint8_t *scratch = packets->scene->scratch->block;
    netlink_list(packets->fd, RTM_GETQDISC, &(struct tcmsg){0}, sizeof(struct tcmsg), scratch, take_qdisc,
                 &(struct reading){tally, packets});
    read_column(tally, "/proc/net/softnet_stat", false, SOFTNET_DROPPED, "softnet_backlog");
    read_column(tally, "/proc/net/stat/nf_conntrack", true, CONNTRACK_DROP, "conntrack_drop");
    for (size_t i = 0; i < COUNT_OF(files); i++)
        read_snmp(tally, files[i], (char *)scratch);
}
