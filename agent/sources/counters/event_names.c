#include "agent/sources/counters/event_names.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct {
    const char *name;
    const char *alias;
    uint32_t type;
    uint32_t config;
} generics[] = {
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", "", HARDWARE(INSTRUCTIONS)},
    {"cache-references", "", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", "", HARDWARE(CACHE_MISSES)},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", "", HARDWARE(BRANCH_MISSES)},
    {"bus-cycles", "", HARDWARE(BUS_CYCLES)},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"ref-cycles", "", HARDWARE(REF_CPU_CYCLES)},
    {"cpu-clock", "", SOFTWARE(CPU_CLOCK)},
    {"task-clock", "", SOFTWARE(TASK_CLOCK)},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS)},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"minor-faults", "", SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", "", SOFTWARE(PAGE_FAULTS_MAJ)},
    {"alignment-faults", "", SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", "", SOFTWARE(EMULATION_FAULTS)},
    {"cgroup-switches", "", SOFTWARE(CGROUP_SWITCHES)},
};

/* In the kernel's order. An access is an operation, and then whether it missed. */
static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"};
static const char *const accesses[] = {"loads",        "load-misses", "stores",
                                       "store-misses", "prefetches",  "prefetch-misses"};

enum {
    CACHE_EVENTS = COUNT_OF(caches) * COUNT_OF(accesses)
};

/* Returns the event's config. */
static uint64_t cache_event(size_t number, char name[48])
{
    size_t cache = number / COUNT_OF(accesses);
    size_t access = number % COUNT_OF(accesses);
    snprintf(name, 48, "%s-%s", caches[cache], accesses[access]);
    return cache | access / 2 << 8 | access % 2 << 16;
}

const char *event_names_find(const char *name, struct event_code *code)
{
    for (size_t i = 0; i < COUNT_OF(generics) && *name; i++) {
        if (strcasecmp(name, generics[i].name) == 0 || strcasecmp(name, generics[i].alias) == 0) {
            code->type = generics[i].type;
            code->config[0] = generics[i].config;
            return generics[i].name;
        }
    }
    for (size_t i = 0; i < CACHE_EVENTS; i++) {
        char candidate[48];
        uint64_t config = cache_event(i, candidate);
        if (strcasecmp(name, candidate) == 0) {
            code->type = PERF_TYPE_HW_CACHE;
            code->config[0] = config;
            return name;
        }
    }
    return NULL;
}

void event_names_offer(struct shortlist *list)
{
    for (size_t i = 0; i < COUNT_OF(generics); i++)
        shortlist_offer(list, generics[i].name);
    for (size_t i = 0; i < CACHE_EVENTS; i++) {
        char candidate[48];
        cache_event(i, candidate);
        shortlist_offer(list, candidate);
    }
}

bool event_names_spell(uint32_t type, uint64_t config, char name[48])
{
    for (size_t i = 0; i < COUNT_OF(generics); i++)
        if (generics[i].type == type && generics[i].config == config)
            return text_copy(name, 48, generics[i].name);
    for (size_t i = 0; type == PERF_TYPE_HW_CACHE && i < CACHE_EVENTS; i++)
        if (cache_event(i, name) == config)
            return true;
    return false;
}
