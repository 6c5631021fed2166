/* The stacks of a selection as one tree, with the threads' names below its root; and beside it those of a
 * base to compare with. Frames are the same if their names are, so two builds of a program line up. */
#pragma once

#include "collector/model/coverage.h"
#include "collector/model/estimate.h"
#include "collector/model/load.h"

enum side {
    SIDE_SELECTION,
    SIDE_BASE,
    SIDES,
};

#define CALL_ROOT UINT32_MAX

/* The value of a frame, whose key is its kind, a zero and its name. */
struct call_sums {
    uint32_t module;      /* in `modules` */
    uint32_t program;     /* the same, plus 1; 0 unless it is of a BPF program */
    uint32_t counted_row; /* plus 1; a recursive function counts once in a stack */
    uint64_t samples[SIDES];
    uint64_t self[SIDES];
    uint64_t total[SIDES];
    struct change change; /* of its own cost, if the tree is judged */
};

/* Of the selection's stacks through a BPF program. */
struct program_sum {
    uint64_t weight;
    uint32_t counted_row;
};

struct call_frame {
    const char *kind; /* "process", "user", "kernel" or "bpf" */
    const char *name;
    const char *module;
    const char *program; /* or NULL */
    const struct call_sums *sums;
};

/* The key of a node, whose value is a weight for each side. A parent comes before its children. */
struct call_node {
    uint32_t parent;
    uint32_t frame;
};

struct call_side {
    int64_t device_ns;
    int64_t lost_ns;
    double units;          /* of what the tree is `per`, in that time */
    struct extent widened; /* what was read, if that reaches outside the range */
    uint32_t devices;
    uint32_t measured; /* the devices, or else the runs, between which it varies */
    bool by_runs;
    uint64_t samples;
    uint64_t weight;
    int64_t samples_dropped; /* only the table shows it */
};

struct call_tree {
    struct buffer event;
    bool by_samples; /* each counts 1, in place of its weight */
    const char *per; /* NULL for loads a second */
    size_t side_count;
    bool is_judged; /* both sides have a cost, so that changes have intervals */
    struct change change;
    struct call_side sides[SIDES];
    struct dictionary frames;
    struct dictionary modules;
    struct dictionary nodes;
    struct dictionary programs; /* by symbol, a zero and table: a struct program_sum */
    int64_t until_ns;           /* a range that ends here has the same batches later on; 0 without any */
    /* What a filter could choose. The value is a weight, or for an event its time. */
    struct dictionary comms;
    struct dictionary processes;
    struct dictionary cgroups;
    struct dictionary cpus;
    struct dictionary events;
};

void call_tree_init(struct call_tree *tree, size_t side_count);
void call_tree_free(struct call_tree *tree);

struct call_frame call_tree_frame(const struct call_tree *tree, uint32_t frame);
const char *call_tree_event(const struct call_tree *tree);
/* As in load.h. A load of samples is of the event "samples". */
const char *call_tree_measure(const struct call_tree *tree);
/* As event_unit; or "ns_per_unit" or "per_unit". */
const char *call_tree_unit(const struct call_tree *tree);
double call_tree_load(const struct call_tree *tree, enum side side, uint64_t weight);
