/* What a query asks for. One table serves the command line's flags and the HTTP API's parameters. */
#pragma once

#include "collector/export/binary_layout.h"
#include "collector/store/store.h"
#include "common/flags.h"

enum format {
    FORMAT_TOP,
    FORMAT_JSON,
    FORMAT_FOLDED,
    FORMAT_PPROF,
    FORMAT_FLAME,
    FORMAT_AUTOFDO,
    FORMAT_BOLT,
    FORMAT_HTML,
    FORMAT_SVG,
    FORMATS,
};

/* Text points at the arguments that it came from. */
struct request {
    struct store_selection selection;
    const char *confinement; /* as store_confine takes it. No flag sets it */
    const char *comm;
    const char *process;
    uint64_t pid; /* 0 for all */
    const char *cgroup;
    const char *event;
    const char *program;
    const char *function;
    int64_t cpu; /* -1 for all */
    int context; /* an enum context, or -1 for all */
    int state;   /* a WIRE_STATE, or 0 for all */
    int scope;   /* a WIRE_SCOPE, or -1 for all */
    bool idle;
    bool per_cpu;
    bool weight;
    bool samples;
    bool lines;
    bool all;
    bool pooled;
    const char *sort;
    const char *by; /* the key of the label by whose values to sum */
    enum format format;
    uint64_t limit;
    bool has_limit;  /* one was given, so that it holds for JSON too */
    int64_t step_ns; /* 0 if none was given */

    /* Of diff: where the base differs from the selection. */
    struct store_selection base;
    bool base_is_rest;
    double threshold;
    const char *per; /* what a cost is divided by, in place of time */

    /* Of branches. */
    const char *module;
    bool runs;
    struct binary_layout layout;
};

extern const struct flag request_flags[];
extern const char *const format_names[FORMATS];
extern const char *const scope_names[3];

void request_init(struct request *request);
void request_free(struct request *request);

/* Whether it chooses by thread, process or cgroup. */
bool request_has_task(const struct request *request);
bool request_matches_task(const struct request *request, const WireTask *task, struct buffer *scratch);

/* A cost per packet is that of the network path, unless the request says whose it is. */
bool request_is_of_packet_path(const struct request *request);

bool request_sorts_by(const struct request *request, const char *order);
bool request_has_base(const struct request *request);

/* The selection, with what the request says of the base in its place. The caller releases the labels. */
struct store_selection request_base(const struct request *request);
