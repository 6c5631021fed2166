/* What will be counted and sampled on each kind of core, in which groups, and why anything is left out. */
#pragma once

#include "agent/config/settings.h"
#include "agent/sources/counters/metric.h"
#include "agent/sources/counters/packing.h"

enum {
    ALSO_SAMPLED_MAX = 4
};

/* An event of --also-sample, on one kind of core. */
struct also_sampled {
    struct event event;
    uint64_t period;    /* 0 to sample by frequency */
    unsigned frequency; /* 0 for that of --frequency */
    char why_not[128];  /* "" if it is sampled */
};

/* An event or a metric that was asked for. */
struct want {
    char name[EVENT_NAME_BYTES];
    char formula[FORMULA_BYTES];            /* "" for an event */
    uint8_t operands[FORMULA_OPERANDS_MAX]; /* positions among the core's events */
    uint8_t operand_count;
    double least;
    double most;
    uint32_t events; /* the operands and their leaders; 0 if the core lacks one */
    int8_t group;    /* -1 if it is left out */
    char why_not[192];
};

struct counter_group {
    uint8_t members[PACKING_EVENTS_MAX]; /* positions among the core's events, the leader first */
    uint8_t size;
    bool on_pmu;
};

struct branch_plan {
    uint64_t sample_type; /* the filter, as branch_sample_type; 0 if there are no branch stacks */
    const char *why_not;  /* NULL unless they were asked for and cannot be had */
    uint8_t counter_width;
    struct logged_event_plan {
        struct event event; /* its counters are only those that log */
        char why_not[128];  /* "" if it is logged */
    } asked[BRANCH_SLOTS_MAX];
    size_t asked_count;
};

struct core_plan {
    struct core core;
    struct event sample_event;
    bool samples;              /* the core has that event */
    struct want sample_metric; /* its operand_count is 0 if there is none */
    struct branch_plan branches;
    struct also_sampled also[ALSO_SAMPLED_MAX];
    size_t also_count;          /* the same on every core */
    uint32_t watchdog_counters; /* 0 if no NMI watchdog holds one */
    struct event events[PACKING_EVENTS_MAX];
    size_t event_count;
    struct want wants[PACKING_WANTS_MAX];
    size_t want_count;
    struct counter_group groups[PACKING_WANTS_MAX];
    size_t group_count;
    size_t pmu_group_count;
    bool arranged;
};

struct counter_plan {
    struct arena arena;
    struct core_plan *cores;
    size_t core_count;
};

/* Fails with -EINVAL for a wrong request, and with -ENOENT if the event to sample on is not there. What a
 * core cannot count is no failure: it is left out, with a reason. */
int counter_plan_make(struct counter_plan *plan, const struct counter_request *request,
                      const struct cpus *cpus, struct error *error);
void counter_plan_free(struct counter_plan *plan);

/* NULL for a CPU that was not chosen. */
struct core_plan *counter_plan_core(const struct counter_plan *plan, unsigned cpu);
