/* A stack, as places in modules. */
#pragma once

#include "agent/files/module.h"

struct frame {
    const struct code *code;
    uint64_t offset;
};

/* Leaf first. */
struct frames {
    size_t count;
    struct frame at[RECORD_FRAMES_MAX];
};
