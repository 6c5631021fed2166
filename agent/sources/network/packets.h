/* The source of the counts of packets and bytes, for the interfaces of the agent's network namespace. */
#pragma once

#include <net/if.h>

#include "agent/sources/source.h"

enum link_count {
    /* In the order of the figures. */
    LINK_RX_PACKETS,
    LINK_RX_BYTES,
    LINK_TX_PACKETS,
    LINK_TX_BYTES,
    LINK_TRAFFIC,
    /* The hardware's losses, which never become packets of the kernel's. */
    LINK_RX_ERRORS = LINK_TRAFFIC,
    LINK_RX_MISSED,
    LINK_TX_ERRORS,
    LINK_UNTRACED,
    LINK_RX_DROPPED = LINK_UNTRACED,
    LINK_TX_DROPPED,
    LINK_COUNTS,
};

struct link {
    struct lru_entry entry; /* by index */
    char name[IFNAMSIZ];
    uint64_t totals[LINK_COUNTS];
    uint64_t untold[LINK_COUNTS];
    uint32_t told_ms;
    uint32_t listing; /* that last had it */
    bool is_overdue;  /* the sheet had no room for it */
};

struct packets {
    struct scene *scene;
    struct lru links;
    int fd;
    uint32_t listings;
    uint32_t listed_ms;
    uint32_t processed; /* by the network's softirqs, in all namespaces */
    bool overflowed;    /* at the last listing */
    bool may_offload;
    /* Since the last seal. */
    uint64_t received;
    uint64_t received_bytes;
    uint64_t passed; /* by any interface but loopback, however often */
};

extern const struct source packet_source;
