/* Events that the kernel describes in files: a PMU's aliases and terms in sysfs, and tracepoints
 * in tracefs. */
#pragma once

#include "agent/linux/perf_event.h"
#include "common/text.h"

/* Applies a list such as "event=0x3c,umask=1,inv", in which an item may also be an alias, to the code's
 * config words. Fails with -EINVAL, naming the nearest terms. */
int sysfs_apply_terms(const char *pmu, const char *terms, struct event_code *code, struct error *error);

bool sysfs_has_alias(const char *pmu, const char *name);
void sysfs_offer_aliases(const char *pmu, struct shortlist *list);

/* SYSTEM:NAME. Fails with -ENOENT if there is no tracefs, and with -EINVAL if it has no such tracepoint. */
int sysfs_tracepoint(const char *spelling, struct event_code *code, struct error *error);
