/* Tells this box from others that run the same image, by what its hardware says. That lasts over reboots and
 * upgrades, and needs nothing to be written. Only digests leave the box. */
#pragma once

#include "common/base.h"

/* Either is 0 if it was not found. */
struct box_identity {
    uint64_t serial;
    uint64_t network;
};

/* Some serial numbers are for root alone. */
struct box_identity identity_read(void);
