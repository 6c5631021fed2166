/* The source of the profile of an event that an order names. */
#pragma once

#include "agent/sources/focus/side_rings.h"

struct ordered_event {
    struct side_rings rings; /* first */
    uint8_t event;           /* as an order has it */
    uint32_t divisor;
};

extern const struct source ordered_event_source;

/* Starts that event in place of the last, right after a seal. False if the box lacks it. */
bool ordered_event_set(struct ordered_event *ordered, uint8_t event);
