#include "agent/sources/counters/event.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/linux/small_file.h"
#include "agent/sources/counters/event_names.h"
#include "agent/sources/counters/sysfs_events.h"

struct resolver {
    struct event *event;
    const struct core *core;
    const struct catalogue *catalogue;
    struct error *error;
};

char *event_list_next(char **list)
{
    char *item = *list + strspn(*list, ", ");
    char *end = item;
    for (bool inside = false; *end && (inside || *end != ','); end++)
        inside ^= *end == '/';
    *list = *end ? end + 1 : end;
    *end = '\0';
    return *item ? text_trim(item) : NULL;
}

static const char *sysfs_name(const struct core *core)
{
    return core_is_real(core) ? core->pmu : "";
}

void event_cut_modifiers(char *name, struct event_code *code)
{
    char *tail = name + strlen(name);
    while (tail > name && (tail[-1] == 'u' || tail[-1] == 'k'))
        tail--;
    if (!*tail || tail == name || (tail[-1] != ':' && (tail[-1] != '/' || strchr(name, '/') == tail - 1)))
        return;
    code->exclude_user = !strchr(tail, 'u');
    code->exclude_kernel = !strchr(tail, 'k');
    *(tail[-1] == ':' ? tail - 1 : tail) = '\0';
}

/* The catalogue has checked it. */
static struct event_entry definition_of(const struct catalogue_entry *entry)
{
    struct event_entry defined;
    struct error ignored;
    event_entry_parse(&defined, entry->value, &ignored);
    return defined;
}

static void constrain(struct event *event, struct event_entry defined)
{
    event->counters = defined.counters;
    event->samples = defined.samples;
    memcpy(event->leader, defined.leader, sizeof(event->leader));
}

static void place_on_pmu(struct event *event)
{
    event->on_pmu = true;
    event->counters = GENERAL_COUNTERS;
}

/* Some cores keep whole ranges of events, the generic cache ones among them, to their first four counters. */
static void confine(const struct resolver *resolver)
{
    struct event *event = resolver->event;
    const struct catalogue_entry *entry =
        catalogue_find(resolver->catalogue, resolver->core->model, ENTRY_FACT, "first-four");
    struct cpus numbers; /* the same notation */
    struct error ignored;
    if (entry && event->on_pmu && event->code.type != PERF_TYPE_HARDWARE &&
        cpus_parse(&numbers, entry->value, &ignored) == 0 &&
        (event->code.type == PERF_TYPE_HW_CACHE || cpus_has(&numbers, event->code.config[0] & 0xff)))
        event->counters &= 0xf;
}

/* However a code was spelled, it has the constraints of the table's event with that code. */
static int as_raw(const struct resolver *resolver)
{
    struct event *event = resolver->event;
    event->code.type = resolver->core->type;
    place_on_pmu(event);
    FOR_EACH_ENTRY (entry, resolver->catalogue) {
        if (entry->kind == ENTRY_EVENT && definition_of(entry).code == event->code.config[0] &&
            catalogue_distance(resolver->catalogue, resolver->core->model, entry->model) >= 0) {
            constrain(event, definition_of(entry));
            break;
        }
    }
    return 0;
}

static int as_generic(const struct resolver *resolver, const char *usual_name)
{
    struct event *event = resolver->event;
    const struct core *core = resolver->core;
    if (event->code.type == PERF_TYPE_SOFTWARE)
        return 0;
    place_on_pmu(event);
    event->code.config[0] = perf_generic_config(core->pmu, core->type, event->code.config[0]);
    const struct catalogue_entry *entry =
        catalogue_find(resolver->catalogue, core->model, ENTRY_EVENT, usual_name);
    if (entry)
        constrain(event, definition_of(entry));
    if (entry && definition_of(entry).is_raw) {
        event->code.type = core->type;
        event->code.config[0] = definition_of(entry).code;
    }
    return 0;
}

/* PMU/TERMS/. "cpu" stands for whichever PMU the core has. */
static int as_terms(const struct resolver *resolver, char *name)
{
    const struct core *core = resolver->core;
    struct error *error = resolver->error;
    const char *pmu = strsep(&name, "/");
    const char *terms = strsep(&name, "/");
    if (!name || *name)
        return error_set(error, EINVAL, "write a PMU's event as PMU/TERMS/, such as cpu/event=0x3c,umask=0/");
    if (core->pmu[0] && (strcmp(pmu, "cpu") == 0 || strcmp(pmu, core->pmu) == 0)) {
        int result = sysfs_apply_terms(sysfs_name(core), terms, &resolver->event->code, error);
        return result < 0 ? result : as_raw(resolver);
    }
    char text[16];
    if (file_read(text, sizeof(text), PMU_FOLDER "/%s/cpus", pmu) > 0)
        return error_set(error, ENOENT, "it is of another kind of core");
    if (file_read(text, sizeof(text), PMU_FOLDER "/%s/cpumask", pmu) > 0)
        return error_set(error, ENOENT,
                         "%s counts for a whole package, and only events of one CPU are supported", pmu);
    if (file_read(text, sizeof(text), PMU_FOLDER "/%s/type", pmu) <= 0)
        return error_set(error, ENOENT,
                         "this box has no PMU called %s; " PMU_FOLDER " lists those that it has", pmu);
    resolver->event->code.type = (uint32_t)strtoul(text, NULL, 10);
    return sysfs_apply_terms(pmu, terms, &resolver->event->code, error);
}

static int explain_unknown(const struct resolver *resolver, const char *name)
{
    if (catalogue_find(resolver->catalogue, NULL, ENTRY_EVENT, name))
        return error_set(resolver->error, ENOENT, "this core has no event %s", name);
    if (catalogue_find(resolver->catalogue, NULL, ENTRY_METRIC, name))
        return error_set(resolver->error, EINVAL, "'%s' is a metric; ask for it with --metric", name);
    struct shortlist nearest = {.word = name};
    event_names_offer(&nearest);
    sysfs_offer_aliases(sysfs_name(resolver->core), &nearest);
    FOR_EACH_ENTRY (entry, resolver->catalogue)
        if (entry->kind == ENTRY_EVENT &&
            catalogue_distance(resolver->catalogue, resolver->core->model, entry->model) >= 0)
            shortlist_offer(&nearest, entry->name);
    return error_set(resolver->error, EINVAL, "unknown event '%s'; did you mean %s?", name,
                     shortlist_text(&nearest));
}

static int look_up(const struct resolver *resolver, char *name)
{
    struct event *event = resolver->event;
    const struct core *core = resolver->core;
    if (strchr(name, '/'))
        return as_terms(resolver, name);
    const char *usual_name = event_names_find(name, &event->code);
    if (usual_name)
        return as_generic(resolver, usual_name);
    char *colon = strchr(name, ':');
    if (colon) {
        *colon = '\0';
        if (event_names_find(name, &event->code) || !colon[1 + strspn(colon + 1, "ukhpPGHDS:")])
            return error_set(resolver->error, EINVAL, "'%s' is not a modifier; write %s:u, %s:k or neither",
                             colon + 1, name, name);
        *colon = ':';
        return sysfs_tracepoint(name, &event->code, resolver->error);
    }
    const char *hex = name + 1 + (text_after(name, "r0x") ? 2 : 0);
    size_t digits = strspn(hex, "0123456789abcdefABCDEF");
    if (name[0] == 'r' && digits && digits <= 16 && !hex[digits]) {
        event->code.config[0] = strtoull(name + 1, NULL, 16);
        return as_raw(resolver);
    }
    if (sysfs_has_alias(sysfs_name(core), name)) {
        int result = sysfs_apply_terms(core->pmu, name, &event->code, resolver->error);
        return result < 0 ? result : as_raw(resolver);
    }
    const struct catalogue_entry *entry = catalogue_find(resolver->catalogue, core->model, ENTRY_EVENT, name);
    place_on_pmu(event);
    if (!entry)
        return explain_unknown(resolver, name);
    struct event_entry defined = definition_of(entry);
    constrain(event, defined);
    event->code.type = core->type;
    event->code.config[0] = defined.code;
    return defined.listed && core_is_real(core) ? explain_unknown(resolver, name) : 0;
}

/* Without permission nothing can be learnt, and the tables are believed. */
static int try_counting(const struct event *event, const struct core *core, struct error *error)
{
    struct perf_event_attr attr = {.size = sizeof(attr), .disabled = 1};
    perf_apply_code(&attr, &event->code);
    int result =
        core_is_real(core) && !event->leader[0] ? perf_try_open(&attr, (unsigned)core->probe_cpu) : -EACCES;
    if (perf_lacks_kernel() && attr.type == PERF_TYPE_SOFTWARE &&
        (attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES || attr.config == PERF_COUNT_SW_CPU_MIGRATIONS))
        return error_set(error, ENOENT, "%s happen in the kernel, where only root may count", event->name);
    if (result == 0)
        return 0;
    if (event->on_pmu && !core->pmu[0] && (!core->general_counters || result == -ENOENT))
        return error_set(error, ENOENT, "this box has no hardware PMU to count %s", event->name);
    if (result == -ENOENT || result == -EINVAL || result == -EOPNOTSUPP)
        return error_set(error, ENOENT, "%s cannot count %s", event->on_pmu ? "this PMU" : "this kernel",
                         event->name);
    return 0;
}

int event_resolve(struct event *event, const char *spelling, const struct core *core,
                  const struct catalogue *catalogue, struct error *error)
{
    char name[EVENT_NAME_BYTES];
    *event = (struct event){.samples = true};
    if (!*spelling || !text_copy(event->name, sizeof(event->name), spelling))
        return error_set(error, EINVAL, "an event's name has 1 to %d bytes", EVENT_NAME_BYTES - 1);
    text_copy(name, sizeof(name), spelling);
    event_cut_modifiers(name, &event->code);
    const struct resolver resolver = {event, core, catalogue, error};
    int result = look_up(&resolver, name);
    confine(&resolver);
    return result < 0 ? result : try_counting(event, core, error);
}

bool event_can_sample(const struct event *event, const struct core *core)
{
    struct perf_event_attr attr = {.size = sizeof(attr), .disabled = 1, .sample_period = 1000000};
    perf_apply_code(&attr, &event->code);
    int result = core_is_real(core) ? perf_try_open(&attr, (unsigned)core->probe_cpu) : -EACCES;
    return event->samples && result != -EOPNOTSUPP && result != -EINVAL && result != -ENOENT;
}
