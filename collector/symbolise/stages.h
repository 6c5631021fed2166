/* Tells from the names in a kernel stack which stage of the network path it is in. board/stages.txt has the
 * names. */
#pragma once

#include "collector/symbolise/named_profile.h"

enum stage {
    STAGE_DRIVER,
    STAGE_XDP,
    STAGE_GRO,
    STAGE_BRIDGE,
    STAGE_TC,
    STAGE_CONNTRACK,
    STAGE_FILTER,
    STAGE_ROUTING,
    STAGE_CRYPTO,
    STAGE_QDISC,
    STAGE_TRANSMIT,
    STAGE_OTHER,
    STAGE_USER, /* of a data plane outside the kernel */
    STAGES,
};

extern const char *const stage_names[STAGES];

struct stack_stage {
    uint8_t stage; /* STAGES if no frame has one */
    bool is_on_path;
    bool is_known;
};

/* Zero-initialised, it is ready. It remembers what it has found, and serves one profile. */
struct stager {
    struct buffer table;
    struct buffer functions;
    struct buffer stacks;
};

struct stack_stage stager_find(struct stager *stager, const struct named_profile *profile,
                               uint32_t kernel_stack);
void stager_free(struct stager *stager);
