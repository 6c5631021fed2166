/* The names that perf gives the kernel's generic hardware, software and cache events. */
#pragma once

#include "agent/linux/perf_event.h"
#include "common/text.h"

/* Returns the usual name of the event, or NULL if it is none of these. Letter case does not matter. */
const char *event_names_find(const char *name, struct event_code *code);
void event_names_offer(struct shortlist *list);

/* The other way round. False if the event is none of these. */
bool event_names_spell(uint32_t type, uint64_t config, char name[48]);
