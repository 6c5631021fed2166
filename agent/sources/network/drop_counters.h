/* The counters of drops that a kernel keeps without tracing. Reasons are in lower case, unlike the kernel's
 * own. */
#pragma once

#include "agent/sources/network/drop_tally.h"
#include "agent/sources/network/packets.h"

/* The interfaces' counts, up to `end`, as the packets' source has just read them. */
void drop_counters_read_links(struct drop_tally *tally, struct packets *packets, enum link_count end);

/* Those of softnet, qdiscs, conntrack and SNMP. */
void drop_counters_read_stack(struct drop_tally *tally, struct packets *packets);
