#include "agent/sources/counters/core.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/linux/perf_event.h"
#include "agent/linux/small_file.h"
#include "common/text.h"

enum {
    ARM_INSTRUCTIONS = 0x08
};

/* A 32-bit kernel has no MIDR in sysfs, and gives its fields for each processor. */
static bool identify_listed_arm(const struct core *core, char *identity, size_t capacity)
{
    struct lines lines;
    unsigned long implementer = 0;
    bool is_own = false;
    bool found = false;
    lines_open(&lines, "/proc/cpuinfo");
    for (char *line; !found && (line = lines_next(&lines));) {
        const char *colon = strchr(line, ':');
        unsigned long value = colon ? strtoul(colon + 1, NULL, 0) : 0;
        if (text_after(line, "processor"))
            is_own = value >= (unsigned long)core->probe_cpu;
        else if (text_after(line, "CPU implementer"))
            implementer = value;
        else if ((found = is_own && text_after(line, "CPU part")))
            snprintf(identity, capacity, "armv7-%02lx-%03lx", implementer, value);
    }
    lines_close(&lines);
    return found;
}

/* arm- or armv7-IMPLEMENTER-PART, or intel- or amd-FAMILY-MODEL, in hex. */
static void identify(const struct core *core, char *identity, size_t capacity)
{
    char text[512];
    if (file_read(text, sizeof(text), "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1",
                  core->probe_cpu) > 0) {
        unsigned long midr = strtoul(text, NULL, 16);
        snprintf(identity, capacity, "arm-%02lx-%03lx", midr >> 24 & 0xff, midr >> 4 & 0xfff);
        return;
    }
    file_read(text, sizeof(text), "/proc/cpuinfo");
    if (!strstr(text, "vendor_id") && identify_listed_arm(core, identity, capacity))
        return;
    const char *family = strstr(text, "\ncpu family\t: ");
    const char *model = strstr(text, "\nmodel\t\t: ");
    const char *vendor = strstr(text, "GenuineIntel")   ? "intel"
                         : strstr(text, "AuthenticAMD") ? "amd"
                                                        : "other";
    snprintf(identity, capacity, "%s-%lx-%02lx", vendor,
             family ? strtoul(strchr(family, ':') + 1, NULL, 10) : 0,
             model ? strtoul(strchr(model, ':') + 1, NULL, 10) : 0);
}

static bool matches(const struct core *core, const char *identity, const char *patterns)
{
    char list[256];
    char text[8];
    text_copy(list, sizeof(list), patterns);
    for (char *rest = list, *pattern; *(pattern = lines_word(&rest));) {
        const char *event = text_after(pattern, "has:");
        if (text_after(pattern, "smt:") && file_number("/sys/devices/system/cpu/smt/active", 0))
            pattern += strlen("smt:");
        if (event ? file_read(text, sizeof(text), PMU_FOLDER "/%s/events/%s", core->pmu, event) > 0
                  : fnmatch(pattern, identity, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

/* The first of the user's models that matches, or else the first that is built in. */
static void choose_model(struct core *core, const struct catalogue *catalogue)
{
    char identity[64];
    identify(core, identity, sizeof(identity));
    const struct catalogue_entry *best = NULL;
    FOR_EACH_ENTRY (entry, catalogue)
        if (entry->kind == ENTRY_FACT && strcasecmp(entry->name, "match") == 0 &&
            (!best || (entry->user_line && !best->user_line)) && matches(core, identity, entry->value))
            best = entry;
    text_copy(core->model, sizeof(core->model), best ? best->model : "any");
}

static unsigned listed_counters(const struct core *core, const struct catalogue *catalogue)
{
    const struct catalogue_entry *entry = catalogue_find(catalogue, core->model, ENTRY_FACT, "counters");
    return entry ? (unsigned)LESSER(strtoul(entry->value, NULL, 10), GENERAL_COUNTERS_MAX) : 4;
}

/* Grows a group of an event that has no fixed counter until the kernel refuses. Arm's driver checks only a
 * group whose leader is enabled. 0 if the event cannot be opened. */
static unsigned probe_counters(const struct core *core, const struct catalogue *catalogue)
{
    bool is_arm = catalogue_distance(catalogue, core->model, "armv8") >= 0 ||
                  catalogue_distance(catalogue, core->model, "armv7") >= 0;
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = is_arm ? core->type : PERF_TYPE_HARDWARE,
        .config = is_arm ? ARM_INSTRUCTIONS
                         : perf_generic_config(core->pmu, core->type, PERF_COUNT_HW_BRANCH_MISSES),
    };
    int fds[GENERAL_COUNTERS_MAX];
    unsigned count = 0;
    while (count < COUNT_OF(fds) &&
           (fds[count] = perf_open(&attr, (unsigned)core->probe_cpu, count ? fds[0] : -1)) >= 0)
        count++;
    for (unsigned i = count; i-- > 0;)
        close(fds[i]);
    return count < COUNT_OF(fds) ? count : 0; /* a driver that refuses nothing tells nothing */
}

/* Gives the core those of the remaining CPUs that are in `its`. False if there are none. */
static bool claim(struct core *core, const struct cpus *its, struct cpus *remaining)
{
    struct cpus online = cpus_read("online");
    core->probe_cpu = -1;
    for (unsigned cpu = CPUS_MAX; cpu-- > 0;) {
        if (!cpus_has(its, cpu) || !cpus_has(remaining, cpu))
            continue;
        cpus_add(&core->cpus, cpu);
        remaining->words[cpu / 64] &= ~(UINT64_C(1) << cpu % 64);
        if (core->probe_cpu < 0 || cpus_has(&online, cpu))
            core->probe_cpu = (int)cpu;
    }
    return core_is_real(core);
}

/* A core's PMU is "cpu", or lists its CPUs in a file `cpus`. */
static bool read_pmu(struct core *core, const char *name, struct cpus *remaining)
{
    char text[512];
    struct error ignored;
    struct cpus its = *remaining;
    *core = (struct core){0};
    if (file_read(text, sizeof(text), PMU_FOLDER "/%s/cpus", name) > 0 ? cpus_parse(&its, text, &ignored) < 0
                                                                       : strcmp(name, "cpu") != 0)
        return false;
    file_read(text, sizeof(text), PMU_FOLDER "/%s/type", name);
    core->type = (uint32_t)strtoul(text, NULL, 10);
    return text_copy(core->pmu, sizeof(core->pmu), name) && claim(core, &its, remaining);
}

size_t cores_find(struct core cores[CORES_MAX], const struct catalogue *catalogue, const struct cpus *chosen)
{
    size_t count = 0;
    struct cpus remaining = *chosen;
    DIR *folder = opendir(PMU_FOLDER);
    for (const struct dirent *entry; folder && count < CORES_MAX - 1 && (entry = readdir(folder));) {
        struct core *core = &cores[count];
        if (!read_pmu(core, entry->d_name, &remaining))
            continue;
        choose_model(core, catalogue);
        unsigned probed = probe_counters(core, catalogue);
        core->general_counters = probed ? probed : listed_counters(core, catalogue);
        count++;
    }
    if (folder)
        closedir(folder);
    cores[count] = (struct core){.model = "any", .type = PERF_TYPE_RAW};
    if (!claim(&cores[count], chosen, &remaining))
        return count;
    cores[count].general_counters =
        probe_counters(&cores[count], catalogue); /* sysfs may only be unmounted */
    /* A hybrid part's PMUs do not list CPUs that are offline. Those get the generic events when
     * they return. */
    struct cpus online = cpus_read("online");
    if (count && !cpus_has(&online, (unsigned)cores[count].probe_cpu))
        cores[count].general_counters = listed_counters(&cores[count], catalogue);
    return count + 1;
}

int cores_imagine(struct core cores[CORES_MAX], const struct catalogue *catalogue, const char *models,
                  struct error *error)
{
    char list[128];
    text_copy(list, sizeof(list), models);
    int count = 0;
    for (char *rest = list; rest; count++) {
        const char *model = text_trim(strsep(&rest, ","));
        const char *found = NULL;
        char known[256] = "";
        FOR_EACH_ENTRY (entry, catalogue) {
            if (entry->kind == ENTRY_FACT && strcasecmp(entry->model, model) == 0)
                found = entry->model;
            if (entry->kind == ENTRY_FACT && strcasecmp(entry->name, "match") == 0)
                text_append(known, sizeof(known), "%s%s", known[0] ? ", " : "", entry->model);
        }
        if (!found || count == CORES_MAX)
            return error_set(error, EINVAL, "--pmu takes up to %d of %s; '%s' is not among them", CORES_MAX,
                             known, model);
        cores[count] = (struct core){.type = PERF_TYPE_RAW, .probe_cpu = -1};
        text_copy(cores[count].model, sizeof(cores[count].model), found);
        text_copy(cores[count].pmu, sizeof(cores[count].pmu), found);
        cores[count].general_counters = listed_counters(&cores[count], catalogue);
    }
    return count;
}
