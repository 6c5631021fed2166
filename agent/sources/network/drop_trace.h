/* Counts drops in the kernel, by reason, function and interface, and names what it has counted. */
#pragma once

#include "agent/linux/bpf/kernel_btf.h"
#include "agent/sources/network/drop_tally.h"
#include "agent/sources/source.h"

struct drop_trace {
    int map_fd;
    int link_fd; /* -1 if the kernel would not have it */
    uint32_t capacity;
    uint32_t possible_cpus;
    bool has_reasons;
    uint32_t reasons; /* where the BTF lists them, or 0 */
    struct kernel_btf *btf;
};

/* Returns what the kernel will take. */
size_t drop_trace_init(struct drop_trace *trace, struct arena *arena, uint32_t capacity);

bool drop_trace_start(struct drop_trace *trace, struct scene *scene);
void drop_trace_read(struct drop_trace *trace, struct scene *scene, struct drop_tally *tally);
/* Of the places that the map has now, in the agent's namespace. */
uint64_t drop_trace_total(const struct drop_trace *trace, struct scene *scene);
void drop_trace_close(struct drop_trace *trace);
