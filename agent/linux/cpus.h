/* Sets of CPUs, in the list form that sysfs and --cpus share: 0-1,4. */
#pragma once

#include "common/error.h"

enum {
    CPUS_MAX = 2048
};

struct cpus {
    uint64_t words[CPUS_MAX / 64];
};

int cpus_parse(struct cpus *cpus, const char *list, struct error *error);
void cpus_format(const struct cpus *cpus, char *text, size_t capacity);

/* One of the kernel's lists: "online", "present" or "nohz_full". Empty where the kernel has no such list. */
struct cpus cpus_read(const char *name);

/* The CPUs that this box has, online or not. */
struct cpus cpus_present(void);

unsigned cpus_count(const struct cpus *cpus);

/* One past the highest. */
unsigned cpus_end(const struct cpus *cpus);

static inline bool cpus_has(const struct cpus *cpus, unsigned cpu)
{
    return cpus->words[cpu / 64] >> cpu % 64 & 1;
}

static inline void cpus_add(struct cpus *cpus, unsigned cpu)
{
    cpus->words[cpu / 64] |= UINT64_C(1) << cpu % 64;
}
