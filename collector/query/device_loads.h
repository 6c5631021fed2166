/* A quicker way to the loads of many devices, for query_read_loads. */
#pragma once

#include "collector/model/series.h"
#include "collector/query/query.h"
#include "collector/store/scan.h"
#include "collector/symbolise/context.h"

static inline enum layer layer_of_context(enum context context)
{
    return context == CONTEXT_IRQ ? LAYER_IRQ : context == CONTEXT_SOFTIRQ ? LAYER_SOFTIRQ : LAYER_KERNEL;
}

/* Whether the request leaves out no sample but those of the idle loop. */
bool device_loads_can_answer(const struct request *request);

/* The series is by device, and has no steps. */
struct scanned device_loads_read(struct query *query, struct series *loads);
