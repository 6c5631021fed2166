/* The fields of an event about a BPF program. */
#pragma once

#include <jansson.h>

#include "common/wire.h"

/* What was not measured is null. */
json_t *bpf_event_fields(const WireEvent *event, int64_t time_ns);
