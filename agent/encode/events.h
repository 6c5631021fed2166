/* Writes audit events as the wire has them. */
#pragma once

#include "agent/aggregate/event_log.h"
#include "agent/encode/sealer.h"

/* To the open batch, which ends at end_ns. */
void events_append(struct sealer *sealer, const struct logged_event *event, int64_t end_ns);
