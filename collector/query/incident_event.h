/* The fields of an incident's event. */
#pragma once

#include <jansson.h>

#include "common/wire.h"

/* Moves the time from its start to the first that is surely within it. */
json_t *incident_event_fields(const WireIncidentEvent *incident, const char *device, int64_t *time_ns);
