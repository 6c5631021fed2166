/* Turns perf's spelling of an event into what the kernel takes, for one kind of core. */
#pragma once

#include "agent/config/settings.h"
#include "agent/linux/perf_event.h"
#include "agent/sources/counters/core.h"

struct event {
    char name[EVENT_NAME_BYTES];
    struct event_code code;
    bool on_pmu;       /* the core's, so that it is scheduled and may be multiplexed */
    uint32_t counters; /* any one of which it needs; 0 if it needs none */
    bool samples;
    char leader[EVENT_LEADER_BYTES]; /* the event that must lead its group, or "" */
};

/* Fails with -EINVAL for a spelling that is wrong on every box, naming the nearest right ones, and with
 * -ENOENT, and the reason, for an event that this core lacks. */
int event_resolve(struct event *event, const char *spelling, const struct core *core,
                  const struct catalogue *catalogue, struct error *error);

bool event_can_sample(const struct event *event, const struct core *core);

/* Cuts the next item off a list, in which a comma between slashes does not divide. NULL at the end. */
char *event_list_next(char **list);

/* Moves :u and :k, which follow a closing slash without the colon, from the name to the code. */
void event_cut_modifiers(char *name, struct event_code *code);
