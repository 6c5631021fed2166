/* How much each device may send. A device earns its rate all the time, and can save up ALLOWANCE_BURST_S of
 * it. It may send whenever it is not in debt, so no request is too large ever to pass. Any thread
 * may call. */
#pragma once

#include <pthread.h>

#include "collector/base/dictionary.h"
#include "common/batch.h"
#include "common/wire.h"

enum {
    ALLOWANCE_BURST_S = 30
};

/* The name is padded with zeros. */
struct allowance_key {
    uint8_t boot_id[WIRE_BOOT_ID_BYTES];
    char device[BATCH_DEVICE_MAX + 1];
};

struct allowances {
    pthread_mutex_t lock;
    uint64_t rate_bytes;
    struct dictionary by_device; /* of int64_t: when its savings will be full again */
    uint32_t prune_at;
};

/* A rate of 0 allows everything. */
void allowances_init(struct allowances *allowances, uint64_t rate_bytes);
void allowances_free(struct allowances *allowances);

/* How long the device must wait; 0 if it may send. */
int64_t allowances_wait_ns(struct allowances *allowances, struct allowance_key key, int64_t now_ns);
void allowances_charge(struct allowances *allowances, struct allowance_key key,
                       const struct batch_header *header, int64_t now_ns);
