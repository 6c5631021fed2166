/* A timeline from the loads that boxes measure each second, for steps that are shorter than their batches. */
#pragma once

#include "collector/query/query.h"

/* False, with nothing written, if the request needs samples or no batch has such loads. */
bool query_seconds(struct query *query);
