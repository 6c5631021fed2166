#include "agent/cli/options.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/utsname.h>

#include "agent/cli/config_file.h"
#include "common/log.h"
#include "common/text.h"
#include "common/units.h"

static int set_bounded_text(char *field, size_t capacity, const char *value, struct error *error)
{
    if (!*value)
        return error_set(error, EINVAL, "the value is empty");
    return text_copy(field, capacity, value)
               ? 0
               : error_set(error, EINVAL, "the value is longer than %zu bytes", capacity - 1);
}

static int set_path(void *field, const char *value, struct error *error)
{
    return set_bounded_text(field, SETTING_PATH_BYTES, value, error);
}

static int set_device(void *field, const char *value, struct error *error)
{
    return set_bounded_text(field, BATCH_DEVICE_MAX + 1, value, error);
}

static int set_collector(void *field, const char *value, struct error *error)
{
    return url_parse(field, value, error);
}

static struct label *find_label(struct labels *labels, const char *key)
{
    for (size_t i = 0; i < labels->count; i++)
        if (strcmp(labels->at[i].key, key) == 0)
            return &labels->at[i];
    return NULL;
}

static int set_label(void *field, const char *value, struct error *error)
{
    struct labels *labels = field;
    struct label label;
    char text[256];
    char *rest = text;
    bool fits = text_copy(text, sizeof(text), value);
    const char *key = text_trim(strsep(&rest, "="));
    if (!*key || (fits && !rest))
        return error_set(error, EINVAL, "'%s' is not KEY=VALUE; write one like firmware=4.2", value);
    if (!fits || !text_copy(label.key, sizeof(label.key), key) ||
        !text_copy(label.value, sizeof(label.value), text_trim(rest)))
        return error_set(error, EINVAL, "a label's key may have %zu bytes, and its value %zu",
                         sizeof(label.key) - 1, sizeof(label.value) - 1);
    struct label *place = find_label(labels, key);
    if (!place && labels->count == LABELS_MAX)
        return error_set(error, EINVAL, "there may be at most %d labels", LABELS_MAX);
    *(place ? place : &labels->at[labels->count++]) = label;
    return 0;
}

static int set_duration_within(int64_t *field, const char *value, int64_t least_ns, int64_t most_ns,
                               struct error *error)
{
    int result = units_parse_duration(value, field, error);
    if (result == 0 && (*field < least_ns || *field > most_ns))
        return error_set(error, EINVAL, "'%s' is out of range; it must be from %s to %s", value,
                         units_duration(least_ns).text, units_duration(most_ns).text);
    return result;
}

static int set_duration(void *field, const char *value, struct error *error)
{
    return set_duration_within(field, value, NS_PER_MS, NS_PER_S * 86400 * 3650, error);
}

static int set_interval(void *field, const char *value, struct error *error)
{
    return set_duration_within(field, value, 100 * NS_PER_MS, 3600 * NS_PER_S, error);
}

static int set_frequency(void *field, const char *value, struct error *error)
{
    uint64_t hertz = 0;
    char number[32];
    text_copy(number, sizeof(number), value);
    char *unit = strcasestr(number, "hz");
    if (unit && !unit[2])
        *unit = '\0';
    int result = units_parse_count(number, 1, 100000, &hertz, error);
    *(unsigned *)field = (unsigned)hertz;
    return result;
}

static int set_memory(void *field, const char *value, struct error *error)
{
    int result = units_parse_size(value, field, error);
    if (result == 0 && !*(uint64_t *)field)
        return error_set(error, EINVAL, "the budget cannot be 0; `perfmote plan` shows the least that works");
    return result;
}

static int set_cpus(void *field, const char *value, struct error *error)
{
    struct cpus *cpus = field;
    struct cpus present = cpus_present();
    int result = cpus_parse(cpus, value, error);
    for (unsigned cpu = 0; result == 0 && cpu < CPUS_MAX; cpu++) {
        if (!cpus_has(cpus, cpu) || cpus_has(&present, cpu))
            continue;
        char list[128];
        cpus_format(&present, list, sizeof(list));
        result = error_set(error, EINVAL, "this box has no CPU %u; it has %s", cpu, list);
    }
    return result;
}

static int set_event_name(void *field, const char *value, struct error *error)
{
    return set_bounded_text(field, EVENT_NAME_BYTES, value, error);
}

static int set_short_name(void *field, const char *value, struct error *error)
{
    return set_bounded_text(field, 64, value, error);
}

static int add_to_list(void *field, const char *value, struct error *error)
{
    char *list = field;
    if (*list)
        text_append(list, COUNTER_LIST_BYTES, ",");
    return set_bounded_text(list + strlen(list), COUNTER_LIST_BYTES - strlen(list), value, error);
}

static int set_period(void *field, const char *value, struct error *error)
{
    return units_parse_count(value, 1, UINT64_C(1) << 40, field, error);
}

static int set_counter_count(void *field, const char *value, struct error *error)
{
    return units_parse_count(value, 1, GENERAL_COUNTERS_MAX, field, error);
}

static int set_cpu_limit(void *field, const char *value, struct error *error)
{
    char text[32];
    char *end = text;
    bool fits = text_copy(text, sizeof(text), value);
    bool off = strcasecmp(text_trim(text), "off") == 0;
    double percent = off ? 0 : strtod(text, &end);
    end += strspn(end, " ");
    if (!off && !(fits && percent >= 0.001 && percent <= 100 && (!*end || strcmp(end, "%") == 0)))
        return error_set(error, EINVAL, "'%s' is not a share of one CPU; write from 0.001%% to 100%%, or off",
                         value);
    *(uint32_t *)field = (uint32_t)(percent * 10000 + 0.5);
    return 0;
}

static int set_size(void *field, const char *value, struct error *error)
{
    return units_parse_size(value, field, error);
}

static int set_spool_size(void *settings, const char *value, struct error *error)
{
    ((struct settings *)settings)->spool_bytes_given = true;
    return units_parse_size(value, &((struct settings *)settings)->spool_bytes, error);
}

static int set_unwind(void *field, const char *value, struct error *error)
{
    static const char *const names[] = {[UNWIND_AUTO] = "auto", [UNWIND_FRAME_POINTERS] = "fp"};
    int position = flag_choose(value, names, COUNT_OF(names), error);
    *(enum unwind_mode *)field = GREATER(position, 0);
    return LESSER(position, 0);
}

#define FIELD(name) offsetof(struct settings, name)

static const struct flag run_flags[] = {
    {"config", "FILE", "INI file whose keys are these flags' names; a flag outranks it", set_path,
     FIELD(config), false},
    {"collector", "URL", "Send batches to this collector, such as http://collector:7650", set_collector,
     FIELD(collector), false},
    {"output", "FILE", "Append batches to this file instead; - is standard output", set_path, FIELD(output),
     false},
    {"device", "NAME", "This box's name in the fleet (the host name)", set_device, FIELD(device), false},
    {"label", "KEY=VALUE", "A label such as firmware=4.2; repeatable", set_label, FIELD(labels), true},
    {"duration", "TIME", "Stop after this long (never)", set_duration, FIELD(duration_ns), false},
    {"interval", "TIME", "Time that one batch covers (10s)", set_interval, FIELD(interval_ns), false},
    {"frequency", "HZ", "Samples a second on each CPU (99)", set_frequency, FIELD(frequency), false},
    {"memory", "SIZE", "The whole budget (8M, and 256K more for each CPU past 8)", set_memory,
     FIELD(memory_bytes), false},
    {"cpus", "LIST", "CPUs to sample, such as 0-1,4 (all but nohz_full ones)", set_cpus, FIELD(sampled),
     false},
    {"sample-event", "NAME", "Event that drives sampling (cycles, else cpu-clock)", set_event_name,
     FIELD(counters.sample_event), false},
    {"period", "N", "Sample every N events, in place of --frequency", set_period, FIELD(period), false},
    {"sample-metric", "NAME", "A metric whose events each sample reads, to have it by function",
     set_short_name, FIELD(counters.sample_metric), false},
    {"event", "NAME", "Events to count, in perf's spelling; repeatable, or with commas", add_to_list,
     FIELD(counters.events), true},
    {"metric", "NAME", "Metrics to count, such as ipc or topdown; repeatable, or with commas", add_to_list,
     FIELD(counters.metrics), true},
    {"metric-file", "FILE", "Metrics and cores of your own", set_path, FIELD(counters.metric_file), false},
    {"cgroup-counters", NULL, "Also count the events for each cgroup", flag_set_switch,
     FIELD(counters.by_cgroup), false},
    {"bpf-counters", "NAME|all", "Also count them for these BPF programs; repeatable, or with commas",
     add_to_list, FIELD(counters.programs), true},
    {"bpf-code", NULL, "Send BPF programs' instructions and JIT images, which hold kernel addresses",
     flag_set_switch, FIELD(bpf_code), false},
    {"branches", NULL, "Sample branch stacks too, where the PMU has them", flag_set_switch,
     FIELD(counters.branches), false},
    {"branch-filter", "LIST", "Which: any, calls, returns, conditional; user, kernel (any)", set_short_name,
     FIELD(counters.branch_filter), false},
    {"branch-counters", "EVENTS", "Events to log on each branch; repeatable, or with commas", add_to_list,
     FIELD(counters.branch_events), true},
    {"cpu-limit", "PERCENT", "Share of one CPU past which the sampling rate is lowered, or off (1%)",
     set_cpu_limit, FIELD(cpu_limit_ppm), false},
    {"spool-size", "SIZE", "Cap on the batches kept on disk while the uplink is down (16M)", set_spool_size,
     0, false},
    {"max-rate", "SIZE", "Bytes a second that the uplink may use (no limit)", set_size, FIELD(max_rate_bytes),
     false},
    {"unwind", "auto|fp", "How user stacks are walked; both follow frame pointers (auto)", set_unwind,
     FIELD(unwind), false},
    {"state-dir", "DIR", "Folder of the status socket (/var/lib/perfmote)", set_path, FIELD(state_dir),
     false},
    {0},
};

static const struct flag plan_flags[] = {
    {"pmu", "MODEL", "Plan for another core, such as cortex-a53; or for several, with commas", set_short_name,
     FIELD(counters.models), false},
    {"counters", "N", "Plan for this many general counters", set_counter_count,
     FIELD(counters.general_counters), false},
    {"nmi-watchdog", NULL, "Plan for a box whose NMI watchdog holds a counter", flag_set_switch,
     FIELD(counters.watchdog), false},
    {0},
};

static const struct flag json_flags[] = {
    {"json", NULL, "Print JSON, one object a line", flag_set_switch, 0, false},
    {0},
};

static void fill_defaults(struct settings *settings)
{
    struct utsname names;
    uname(&names);
    if (!settings->device[0])
        text_copy(settings->device, sizeof(settings->device), names.nodename[0] ? names.nodename : "(none)");
    settings->state_dir_given = settings->state_dir[0];
    if (!settings->state_dir_given)
        text_copy(settings->state_dir, sizeof(settings->state_dir), "/var/lib/perfmote");

    settings->present = cpus_present();
    unsigned cpus = cpus_count(&settings->present);
    if (!settings->memory_bytes)
        settings->memory_bytes = 8 * MIB + (cpus > 8 ? cpus - 8 : 0) * 256 * KIB;
    if (!cpus_count(&settings->sampled)) {
        struct cpus isolated = cpus_read("nohz_full");
        for (size_t i = 0; i < COUNT_OF(isolated.words); i++)
            settings->sampled.words[i] = settings->present.words[i] & ~isolated.words[i];
    }
}

/* Flags were read first, so that --config is known. The file then fills in only what they left open. */
static int read_config(struct settings *settings, const struct flag_set *flags, struct error *error)
{
    struct settings from_file = {0};
    struct flag_set keys = {.flags = run_flags, .target = &from_file};
    struct flag_set open = {.flags = run_flags, .target = settings};
    uint64_t outranked = flags->given;
    if (flags_given(flags, "collector") || flags_given(flags, "output"))
        outranked |= flags_bit(flags, "collector") | flags_bit(flags, "output");
    int result = config_file_read(settings->config, &open, &keys, outranked, error);

    for (size_t i = 0; result == 0 && i < from_file.labels.count; i++) {
        const struct label *label = &from_file.labels.at[i];
        if (find_label(&settings->labels, label->key))
            continue;
        if (settings->labels.count == LABELS_MAX)
            return error_set(error, EINVAL, "the flags and %s give more than %d labels", settings->config,
                             LABELS_MAX);
        settings->labels.at[settings->labels.count++] = *label;
    }
    return result;
}

bool options_read(struct settings *settings, enum option_extras extras, bool *json, const char *usage,
                  int argc, char **argv, int *status)
{
    *settings = (struct settings){
        .interval_ns = 10 * NS_PER_S, .frequency = 99, .cpu_limit_ppm = 10000, .spool_bytes = 16 * MIB};
    struct flag_set sets[] = {{.flags = run_flags, .target = settings},
                              {.flags = json_flags, .target = json},
                              {.flags = plan_flags, .target = settings}};
    struct command_line line = {.usage = usage, .sets = sets, .set_count = 1 + extras};
    if (!flags_parse(&line, argc, argv, status))
        return false;

    struct error error;
    int result = settings->config[0] ? read_config(settings, &sets[0], &error) : 0;
    if (result == 0 && settings->collector.host[0] && settings->output[0])
        result = error_set(&error, EINVAL, "batches go to one place: give either --collector or --output");
    if (result == 0 && settings->counters.by_cgroup && !settings->counters.events[0] &&
        !settings->counters.metrics[0])
        result =
            error_set(&error, EINVAL,
                      "--cgroup-counters needs something to count: add --event cpu-clock, or a --metric");
    if (result < 0) {
        log_error("%s", error.text);
        *status = EXIT_USAGE;
        return false;
    }
    fill_defaults(settings);
    return true;
}
