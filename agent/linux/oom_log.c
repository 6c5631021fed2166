#include "agent/linux/oom_log.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/text.h"

enum {
    LEVELS =
        8, /* a higher priority has another facility than the kernel's, and any process may have written it */
};

void oom_rank(struct sized_process largest[OOM_LARGEST], uint32_t pid, uint32_t rss_kb, const char *name)
{
    for (size_t i = 0; i < OOM_LARGEST; i++) {
        if (rss_kb <= largest[i].rss_kb)
            continue;
        memmove(&largest[i + 1], &largest[i], (OOM_LARGEST - 1 - i) * sizeof(*largest));
        largest[i] = (struct sized_process){pid, rss_kb, ""};
        text_copy(largest[i].name, sizeof(largest[i].name), name);
        return;
    }
}

/* [PID] UID TGID TOTAL_VM RSS, as many more numbers as this kernel has, and the name. */
static void take_task(struct oom_kill *kill, char *line)
{
    uint32_t pid = (uint32_t)strtoul(line + 1, &line, 10);
    if (*line++ != ']')
        return;
    unsigned long pages = 0;
    for (int i = 0; i < 4; i++)
        pages = strtoul(line, &line, 10);
    for (char *end; strtol(line, &end, 10), end != line && *end == ' ';)
        line = end;
    oom_rank(kill->largest, pid, (uint32_t)(pages * ((size_t)getpagesize() / KIB)), text_trim(line));
}

static void take_cgroup(struct oom_kill *kill, const char *line, const char *before, const char *after)
{
    const char *start = strstr(line, before);
    const char *end = start ? strstr(start += strlen(before), after) : NULL;
    if (end)
        text_copy(kill->cgroup, LESSER(sizeof(kill->cgroup), (size_t)(end - start) + 1), start);
}

/* Killed process PID (NAME) total-vm:NkB, anon-rss:NkB, file-rss:NkB, shmem-rss:NkB */
static bool take_victim(struct sized_process *victim, char *line)
{
    char *name = strstr(line, "Killed process ");
    char *sizes = name ? strstr(name, ") total-vm:") : NULL;
    if (!sizes)
        return false;
    victim->pid = (uint32_t)strtoul(name + strlen("Killed process "), &name, 10);
    *sizes++ = '\0';
    text_copy(victim->name, COMM_BYTES, name + strspn(name, " ("));
    while ((sizes = strstr(sizes, "-rss:")))
        victim->rss_kb += (uint32_t)strtoul(sizes + strlen("-rss:"), &sizes, 10);
    return true;
}

/* PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT */
bool oom_report_take(struct oom_report *report, char *record)
{
    struct oom_kill *kill = &report->kill;
    char *line = strchr(record, ';');
    if (!line++ || strtoul(record, &record, 10) >= LEVELS)
        return false;
    line[strcspn(line, "\n")] = '\0';
    if (report->is_whole || strstr(line, " invoked oom-killer: "))
        *report = (struct oom_report){0};
    kill->sequence = strtoull(record + (*record == ','), &record, 10) + 1;
    kill->time_ns = (int64_t)(strtoull(record + (*record == ','), NULL, 10) % (INT64_MAX / 1000)) * 1000;
    if (*line == '[')
        take_task(kill, line);
    else if (text_after(line, "oom-kill:"))
        take_cgroup(kill, line, ",task_memcg=", ",task=");
    else if (text_after(line, "Task in "))
        take_cgroup(kill, line, "Task in ", " killed as a result");
    else
        report->is_whole = take_victim(&kill->victim, line);
    return report->is_whole;
}
