#include "agent/sources/counters/sysfs_events.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/linux/small_file.h"
#include "agent/sources/counters/core.h"

static const char *const config_words[] = {"config", "config1", "config2"};

static void offer_files(struct shortlist *list, const char *prefix, const char *folder_path,
                        const char *inner)
{
    char text[320];
    snprintf(text, sizeof(text), "%s/%s", folder_path, inner);
    DIR *folder = opendir(text);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        snprintf(text, sizeof(text), "%s%s", prefix, entry->d_name);
        if (!strchr(entry->d_name, '.')) /* an alias has its .scale and .unit beside it */
            shortlist_offer(list, text);
    }
    if (folder)
        closedir(folder);
}

static void offer_pmu_files(struct shortlist *list, const char *pmu, const char *inner)
{
    char path[128];
    snprintf(path, sizeof(path), PMU_FOLDER "/%.64s", pmu);
    offer_files(list, "", path, inner);
}

void sysfs_offer_aliases(const char *pmu, struct shortlist *list)
{
    offer_pmu_files(list, pmu, "events");
}

static bool read_alias(const char *pmu, const char *name, char *terms, size_t capacity)
{
    char lower[96];
    text_copy(lower, sizeof(lower), name);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return *pmu && file_read(terms, capacity, PMU_FOLDER "/%s/events/%s", pmu, lower) > 0;
}

bool sysfs_has_alias(const char *pmu, const char *name)
{
    char terms[8];
    return read_alias(pmu, name, terms, sizeof(terms));
}

/* A format is a config word and the bits that a value is spread over, as in "config:0-7,32-35". */
static bool spread(char *format, uint64_t value, struct event_code *code)
{
    const char *word = strsep(&format, ":");
    size_t position = 0;
    while (position < COUNT_OF(config_words) && strcmp(word, config_words[position]) != 0)
        position++;
    struct cpus bits; /* the same notation */
    struct error ignored;
    if (!format || position == COUNT_OF(config_words) || cpus_parse(&bits, format, &ignored) < 0)
        return false;
    for (unsigned bit = 0; bit < 64; bit++) {
        if (!cpus_has(&bits, bit))
            continue;
        code->config[position] = (code->config[position] & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
        value >>= 1;
    }
    return !value;
}

static int apply_terms(const char *pmu, const char *terms, struct event_code *code, bool in_alias,
                       struct error *error);

static int apply_term(const char *pmu, char *term, struct event_code *code, bool in_alias,
                      struct error *error)
{
    char text[128];
    const char *name = text_trim(strsep(&term, "="));
    if (!term && !in_alias && read_alias(pmu, name, text, sizeof(text)))
        return apply_terms(pmu, text, code, true, error);
    if (!term && name[0] == 'r' && name[1] && !name[1 + strspn(name + 1, "0123456789abcdefx")]) {
        code->config[0] = strtoull(name + 1, NULL, 16);
        return 0;
    }
    char *end = NULL;
    uint64_t value = term ? strtoull(term = text_trim(term), &end, 0) : 1;
    if (term && (*end || !isdigit((unsigned char)*term)))
        return error_set(error, EINVAL, "'%s' is not a number, as the term %s needs", term, name);
    bool known = file_read(text, sizeof(text), PMU_FOLDER "/%s/format/%s", pmu, name) > 0;
    for (size_t i = 0; i < COUNT_OF(config_words) && !known; i++)
        if ((known = strcmp(name, config_words[i]) == 0))
            snprintf(text, sizeof(text), "%s:0-63", config_words[i]);
    /* A core that is only imagined has no sysfs. These are where x86 has them; Arm has only the first. */
    static const char *const usual[][2] = {{"event", "config:0-7,32-39"}, {"umask", "config:8-15"},
                                           {"edge", "config:18"},         {"any", "config:21"},
                                           {"inv", "config:23"},          {"cmask", "config:24-31"}};
    for (size_t i = 0; i < COUNT_OF(usual) && !known && !*pmu; i++)
        if ((known = strcmp(name, usual[i][0]) == 0))
            text_copy(text, sizeof(text), usual[i][1]);
    if (known)
        return spread(text, value, code)
                   ? 0
                   : error_set(error, EINVAL, "%s is too large for the term %s", term, name);
    struct shortlist nearest = {.word = name};
    shortlist_offer(&nearest, config_words[0]);
    offer_pmu_files(&nearest, pmu, "format");
    offer_pmu_files(&nearest, pmu, "events");
    return error_set(error, EINVAL, "the PMU has no term or event '%s'; did you mean %s?", name,
                     shortlist_text(&nearest));
}

static int apply_terms(const char *pmu, const char *terms, struct event_code *code, bool in_alias,
                       struct error *error)
{
    char list[128];
    text_copy(list, sizeof(list), terms);
    int result = 0;
    for (char *rest = list; rest && result == 0;)
        result = apply_term(pmu, strsep(&rest, ","), code, in_alias, error);
    return result;
}

int sysfs_apply_terms(const char *pmu, const char *terms, struct event_code *code, struct error *error)
{
    return apply_terms(pmu, terms, code, false, error);
}

int sysfs_tracepoint(const char *spelling, struct event_code *code, struct error *error)
{
    const char *events = "/sys/kernel/tracing/events";
    events = access(events, R_OK) == 0 ? events : "/sys/kernel/debug/tracing/events";
    if (access(events, R_OK) < 0)
        return error_set(error, ENOENT,
                         "tracepoints need tracefs: mount -t tracefs none /sys/kernel/tracing");
    char system[64];
    char text[80];
    const char *name = strchr(spelling, ':') + 1;
    snprintf(system, sizeof(system), "%.*s", (int)(name - 1 - spelling), spelling);
    if (file_read(text, sizeof(text), "%s/%s/%s/id", events, system, name) > 0) {
        code->type = PERF_TYPE_TRACEPOINT;
        code->config[0] = strtoull(text, NULL, 10);
        return 0;
    }
    struct shortlist nearest = {.word = spelling};
    snprintf(text, sizeof(text), "%s:", system);
    offer_files(&nearest, text, events, system);
    if (!nearest.names[0][0]) {
        nearest.word = system;
        offer_files(&nearest, "", events, "");
    }
    return error_set(error, EINVAL, "this kernel has no tracepoint '%s'; did you mean %s?", spelling,
                     shortlist_text(&nearest));
}
