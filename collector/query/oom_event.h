/* An OOM kill, as `query events` shows it. */
#pragma once

#include <jansson.h>

#include "common/wire.h"

/* `time_ns` is when the box noticed it. */
json_t *oom_event_fields(const WireEvent *event, int64_t time_ns);
