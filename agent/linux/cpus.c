#include "agent/linux/cpus.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/linux/cpu_times.h"
#include "agent/linux/small_file.h"
#include "common/text.h"

static bool take_number(const char **text, unsigned long *number)
{
    char *end;
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return false;
    *number = strtoul(*text, &end, 10);
    *text = end + strspn(end, " \n");
    return *number < CPUS_MAX;
}

int cpus_parse(struct cpus *cpus, const char *list, struct error *error)
{
    *cpus = (struct cpus){0};
    unsigned long first;
    for (const char *at = list; take_number(&at, &first); at++) {
        unsigned long last = first;
        if (*at == '-') {
            at++;
            if (!take_number(&at, &last) || last < first)
                break;
        }
        while (first <= last)
            cpus_add(cpus, (unsigned)first++);
        if (!*at)
            return 0;
        if (*at != ',')
            break;
    }
    return error_set(error, EINVAL, "'%s' is not a list of CPUs below %d; write one like 0-1,4", list,
                     CPUS_MAX);
}

void cpus_format(const struct cpus *cpus, char *text, size_t capacity)
{
    text[0] = '\0';
    for (unsigned cpu = 0; cpu < CPUS_MAX; cpu++) {
        if (!cpus_has(cpus, cpu))
            continue;
        unsigned first = cpu;
        while (cpu + 1 < CPUS_MAX && cpus_has(cpus, cpu + 1))
            cpu++;
        text_append(text, capacity, "%s%u", text[0] ? "," : "", first);
        if (cpu > first)
            text_append(text, capacity, "-%u", cpu);
    }
}

struct cpus cpus_read(const char *name)
{
    char text[1024];
    struct cpus cpus;
    struct error ignored;
    file_read(text, sizeof(text), "/sys/devices/system/cpu/%s", name);
    return cpus_parse(&cpus, text, &ignored) < 0 ? (struct cpus){0} : cpus;
}

static void add_listed(void *cpus, unsigned cpu, const uint32_t ticks[CPU_COLUMNS])
{
    (void)ticks;
    cpus_add(cpus, cpu % CPUS_MAX);
}

struct cpus cpus_present(void)
{
    struct cpus cpus = cpus_read("present");
    if (cpus_count(&cpus))
        return cpus;
    /* Without sysfs, /proc/stat still lists those that are online. */
    cpu_times_visit(add_listed, &cpus);
    cpus_add(&cpus, 0);
    return cpus;
}

unsigned cpus_count(const struct cpus *cpus)
{
    unsigned count = 0;
    for (size_t i = 0; i < COUNT_OF(cpus->words); i++)
        count += (unsigned)__builtin_popcountll(cpus->words[i]);
    return count;
}

unsigned cpus_end(const struct cpus *cpus)
{
    unsigned end = CPUS_MAX;
    while (end && !cpus_has(cpus, end - 1))
        end--;
    return end;
}
