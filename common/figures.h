/* The series that the wire knows by number. A number is never given another meaning. */
#pragma once

#include "common/cursor.h"
#include "common/wire.h"

enum figure {
    /* Of the box. Times are summed over the sampled CPUs. */
    FIGURE_CPU_BUSY,
    FIGURE_CPU_IRQ,
    FIGURE_CPU_SOFTIRQ,
    FIGURE_CPU_STEAL,
    FIGURE_MEMORY_AVAILABLE,
    FIGURE_MEMORY_TOTAL,
    FIGURE_MEMORY_SLAB,
    FIGURE_PRESSURE_CPU,
    FIGURE_PRESSURE_MEMORY,
    FIGURE_PRESSURE_IO,
    FIGURE_CONNTRACK,
    FIGURE_CONNTRACK_MAX,
    FIGURE_TEMPERATURE,
    FIGURE_CPU_FREQUENCY,
    FIGURE_PACKETS,
    FIGURE_PACKET_BYTES,
    FIGURE_PACKETS_OFFLOADABLE,
    FIGURE_PACKETS_ELSEWHERE, /* on loopback and in other namespaces, at least */
    FIGURE_DROPS,
    FIGURE_OOM_KILLS, /* since boot */
    /* Of an interface. */
    FIGURE_RX_PACKETS,
    FIGURE_RX_BYTES,
    FIGURE_TX_PACKETS,
    FIGURE_TX_BYTES,
    /* Of "REASON INTERFACE MODULE BUILD_ID OFFSET". The last three, or four, may be absent. */
    FIGURE_DROPPED,
    /* Of "PID NAME". */
    FIGURE_PROCESS_RSS,
    FIGURE_PROCESS_GROWTH,
    FIGURE_PROCESS_ENDED,
    /* Of a path. */
    FIGURE_CGROUP_RSS,
    FIGURE_CGROUP_GROWTH,
    FIGURES,
};

/* The subject that stands for all those without a line of their own. */
#define FIGURE_OTHERS "[other]"
/* In a drop's subject. */
#define FIGURE_NO_INTERFACE "/"
#define FIGURE_FOREIGN_INTERFACE "//"

struct figure_kind {
    const char *name;
    const char *unit;
    uint8_t rule; /* a WIRE_RULE */
    double step;  /* what 1 on the wire is, in that unit */
};

extern const struct figure_kind figure_kinds[FIGURES];

/* Zero-initialised, it has no figure. */
struct figure_line {
    uint64_t set;
    int64_t values[FIGURES];
    const char *subject;
    uint32_t covered_ms;
};

static inline void figure_put(struct figure_line *line, enum figure figure, int64_t value)
{
    line->set |= UINT64_C(1) << figure;
    line->values[figure] = value;
}

static inline bool figure_is_in(const struct figure_line *line, enum figure figure)
{
    return line->set >> figure & 1;
}

/* Zero-initialised but for the figures, which may be NULL, it is at the first line. */
struct figure_reader {
    const WireFigures *wire;
    size_t line;
    size_t value;
    size_t subject;
};

/* False at the end, and where the columns do not agree. Figures of a later version are passed over. */
bool figures_next(struct figure_reader *reader, struct figure_line *line);
