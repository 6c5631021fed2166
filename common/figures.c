#include "common/figures.h"

const struct figure_kind figure_kinds[FIGURES] = {
    [FIGURE_CPU_BUSY] = {"cpu_busy", "ns", WIRE_RULE(ADD), 1e6},
    [FIGURE_CPU_IRQ] = {"cpu_irq", "ns", WIRE_RULE(ADD), 1e7},
    [FIGURE_CPU_SOFTIRQ] = {"cpu_softirq", "ns", WIRE_RULE(ADD), 1e7},
    [FIGURE_CPU_STEAL] = {"cpu_steal", "ns", WIRE_RULE(ADD), 1e7},
    [FIGURE_MEMORY_AVAILABLE] = {"memory_available", "bytes", WIRE_RULE(GAUGE), 1024},
    [FIGURE_MEMORY_TOTAL] = {"memory_total", "bytes", WIRE_RULE(GAUGE), 1024},
    [FIGURE_MEMORY_SLAB] = {"memory_slab", "bytes", WIRE_RULE(GAUGE), 1024},
    [FIGURE_PRESSURE_CPU] = {"pressure_cpu", "ns", WIRE_RULE(ADD), 1e6},
    [FIGURE_PRESSURE_MEMORY] = {"pressure_memory", "ns", WIRE_RULE(ADD), 1e6},
    [FIGURE_PRESSURE_IO] = {"pressure_io", "ns", WIRE_RULE(ADD), 1e6},
    [FIGURE_CONNTRACK] = {"conntrack", "entries", WIRE_RULE(GAUGE), 1},
    [FIGURE_CONNTRACK_MAX] = {"conntrack_max", "entries", WIRE_RULE(GAUGE), 1},
    [FIGURE_TEMPERATURE] = {"temperature", "celsius", WIRE_RULE(GAUGE), 0.1},
    [FIGURE_CPU_FREQUENCY] = {"cpu_frequency", "hz", WIRE_RULE(GAUGE), 1e6},
    [FIGURE_PACKETS] = {"packets", "packets", WIRE_RULE(ADD), 1},
    [FIGURE_PACKET_BYTES] = {"packet_bytes", "bytes", WIRE_RULE(ADD), 1},
    [FIGURE_PACKETS_OFFLOADABLE] = {"packets_offloadable", "packets", WIRE_RULE(ADD), 1},
    [FIGURE_PACKETS_ELSEWHERE] = {"packets_elsewhere", "packets", WIRE_RULE(ADD), 1},
    [FIGURE_DROPS] = {"drops", "packets", WIRE_RULE(ADD), 1},
    [FIGURE_OOM_KILLS] = {"oom_kills", "kills", WIRE_RULE(LATEST), 1},
    [FIGURE_RX_PACKETS] = {"rx_packets", "packets", WIRE_RULE(ADD), 1},
    [FIGURE_RX_BYTES] = {"rx_bytes", "bytes", WIRE_RULE(ADD), 1},
    [FIGURE_TX_PACKETS] = {"tx_packets", "packets", WIRE_RULE(ADD), 1},
    [FIGURE_TX_BYTES] = {"tx_bytes", "bytes", WIRE_RULE(ADD), 1},
    [FIGURE_DROPPED] = {"dropped", "packets", WIRE_RULE(ADD), 1},
    [FIGURE_PROCESS_RSS] = {"process_rss", "bytes", WIRE_RULE(LATEST), 1024},
    [FIGURE_PROCESS_GROWTH] = {"process_growth", "bytes", WIRE_RULE(ADD), 1024},
    [FIGURE_PROCESS_ENDED] = {"process_ended", "processes", WIRE_RULE(ADD), 1},
    [FIGURE_CGROUP_RSS] = {"cgroup_rss", "bytes", WIRE_RULE(LATEST), 1024},
    [FIGURE_CGROUP_GROWTH] = {"cgroup_growth", "bytes", WIRE_RULE(ADD), 1024},
};

bool figures_next(struct figure_reader *reader, struct figure_line *line)
{
    const WireFigures *wire = reader->wire;
    if (!wire || reader->line >= LESSER(wire->n_line_figures, wire->n_line_covered_ms) ||
        reader->subject >= wire->subjects.len)
        return false;
    uint64_t set = wire->line_figures[reader->line];
    size_t count = (size_t)__builtin_popcountll(set);
    struct cursor subjects =
        cursor_over(wire->subjects.data + reader->subject, wire->subjects.len - reader->subject);
    *line = (struct figure_line){.subject = cursor_string(&subjects),
                                 .covered_ms = wire->line_covered_ms[reader->line]};
    if (subjects.failed || count > wire->n_values - reader->value)
        return false;
    for (size_t figure = 0, value = reader->value; figure < FIGURES; figure++)
        if (set >> figure & 1)
            figure_put(line, figure, wire->values[value++]);
    *reader = (struct figure_reader){wire, reader->line + 1, reader->value + count,
                                     wire->subjects.len - subjects.left};
    return true;
}
