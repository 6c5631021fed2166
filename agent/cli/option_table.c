#include "agent/cli/option_table.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "agent/run/spool_plan.h"
#include "agent/sources/counters/core.h"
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

static int add_config(void *field, const char *value, struct error *error)
{
    struct config_files *files = field;
    if (files->count == CONFIG_FILES_MAX)
        return error_set(error, EINVAL, "there may be at most %d files", CONFIG_FILES_MAX);
    return set_path(files->at[files->count++], value, error);
}

static int set_device(void *field, const char *value, struct error *error)
{
    return set_bounded_text(field, BATCH_DEVICE_MAX + 1, value, error);
}

static int set_collector(void *field, const char *value, struct error *error)
{
    return url_parse(field, value, error);
}

struct label *labels_find(struct labels *labels, const char *key)
{
    for (size_t i = 0; i < labels->count; i++)
        if (strcasecmp(labels->at[i].key, key) == 0)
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
    if (strchr(label.value + strcspn(label.value, ","), '='))
        return error_set(error, EINVAL, "'%s' looks like several labels; give each on its own", value);
    struct label *place = labels_find(labels, key);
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
    if (result == 0 && *(uint64_t *)field > SIZE_MAX / 2)
        return error_set(error, EINVAL, "a 32-bit agent's budget must be under 2G");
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
    if (*(char *)field && strcmp(field, value) != 0)
        return error_set(error, EINVAL, "%s drives the main profile already; give another with --also-sample",
                         (char *)field);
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

static int add_process(void *field, const char *value, struct error *error)
{
    return flag_add_processes(field, PROCESS_LIST_BYTES, value, error);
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

/* A collector hangs up on a body that comes more slowly than the least. */
static int set_max_rate(void *field, const char *value, struct error *error)
{
    int result = units_parse_size(value, field, error);
    if (result == 0 && *(uint64_t *)field && *(uint64_t *)field < 100)
        return error_set(error, EINVAL,
                         "'%s' is too slow; write 100 bytes a second or more, or 0 for no limit", value);
    return result;
}

static int set_proxy(void *field, const char *value, struct error *error)
{
    int result = proxy_parse(&(struct proxy){0}, value, error);
    return result < 0 ? result : set_bounded_text(field, PROXY_TEXT_BYTES, value, error);
}

static int set_interface(void *field, const char *value, struct error *error)
{
    return set_bounded_text(field, IFNAMSIZ, value, error);
}

static int set_dscp(void *field, const char *value, struct error *error)
{
    uint64_t point = 0;
    size_t size = strlen(value);
    if (strcasecmp(value, "ef") == 0)
        point = 46;
    else if (strcasecmp(value, "le") == 0)
        point = 1;
    else if (size == 3 && strncasecmp(value, "cs", 2) == 0 && strchr("01234567", value[2]))
        point = 8 * (uint64_t)(value[2] - '0');
    else if (size == 4 && strncasecmp(value, "af", 2) == 0 && strchr("1234", value[2]) &&
             strchr("123", value[3]))
        point = 8 * (uint64_t)(value[2] - '0') + 2 * (uint64_t)(value[3] - '0');
    else if (units_parse_count(value, 0, 63, &point, error) < 0)
        return error_set(error, EINVAL,
                         "'%s' is not a code point; write 0 to 63, or a name such as CS2, AF21 or LE", value);
    *(uint8_t *)field = (uint8_t)point;
    return 0;
}

static int set_spool_size(void *target, const char *value, struct error *error)
{
    struct settings *settings = target;
    settings->spool_bytes_given = true;
    int result = units_parse_size(value, &settings->spool_bytes, error);
    if (result == 0 && settings->spool_bytes && settings->spool_bytes < SPOOL_BYTES_LEAST)
        return error_set(error, EINVAL, "'%s' is too small; write %s or more, or 0 for no spool", value,
                         units_size(SPOOL_BYTES_LEAST).text);
    return result;
}

static int set_unwind(void *field, const char *value, struct error *error)
{
    static const char *const names[] = {[UNWIND_AUTO] = "auto", [UNWIND_FRAME_POINTERS] = "fp"};
    int position = flag_choose(value, names, COUNT_OF(names), error);
    *(enum unwind_mode *)field = GREATER(position, 0);
    return LESSER(position, 0);
}

static int set_drops(void *field, const char *value, struct error *error)
{
    static const char *const names[] = {"auto", "off"};
    int position = flag_choose(value, names, COUNT_OF(names), error);
    *(bool *)field = position == 1;
    return LESSER(position, 0);
}

#define FIELD(name) offsetof(struct settings, name)

const struct flag run_flags[] = {
    {"config", "FILE",
     "INI file whose keys are these flags' names; a later one outranks it, and so does a flag", add_config,
     FIELD(configs), true},
    {"collector", "URL", "Send batches to this collector, such as https://collector:7650", set_collector,
     FIELD(collector), false},
    {"output", "FILE", "Append batches to this file instead; - is standard output", set_path, FIELD(output),
     false},
    {"device", "NAME", "This box's name in the fleet (the host name)", set_device, FIELD(device), false},
    {"label", "KEY=VALUE", "A label such as firmware=4.2; repeatable", set_label, FIELD(labels), true},
    {"duration", "TIME", "Stop after this long (never)", set_duration, FIELD(duration_ns), false},
    {"interval", "TIME", "Time that one batch covers (10s, and up to 2m while the box is quiet)",
     set_interval, FIELD(interval_ns), false},
    {"frequency", "HZ", "Samples a second on each CPU (99)", set_frequency, FIELD(frequency), false},
    {"memory", "SIZE", "The whole budget (8M, and 256K more for each CPU past 8)", set_memory,
     FIELD(memory_bytes), false},
    {"cpus", "LIST", "CPUs to sample, such as 0-1,4 (all but nohz_full ones)", set_cpus, FIELD(sampled),
     false},
    {"sample-event", "NAME", "Event that drives sampling (cycles, else cpu-clock)", set_event_name,
     FIELD(counters.sample_event), false},
    {"period", "N", "Sample every N events, in place of --frequency", set_period, FIELD(period), false},
    {"also-sample", "EVENT", "Another profile, as of page-faults or page-faults/period=997/; repeatable",
     add_to_list, FIELD(counters.also_sampled), true},
    {"waits", "NAME", "Where this process's threads wait; repeatable, or with commas", add_process,
     FIELD(waits), true},
    {"growth", "NAME", "Where this process took memory that it still holds; repeatable, or with commas",
     add_process, FIELD(growth), true},
    {"allow-orders", NULL, "Let the collector order a closer look", flag_set_switch, FIELD(allow_orders),
     false},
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
    {"cpu-limit", "PERCENT", "Share of one CPU past which the agent cuts its work, or off (1%)",
     set_cpu_limit, FIELD(cpu_limit_ppm), false},
    {"spool-size", "SIZE",
     "Cap on the batches kept on disk while the uplink is down (16M; 1M on a tmpfs; 0 for none)",
     set_spool_size, 0, false},
    {"max-rate", "SIZE", "Bytes a second that the uplink may use (no limit)", set_max_rate,
     FIELD(max_rate_bytes), false},
    {"unwind", "auto|fp",
     "Walk user stacks by unwind tables if the budget allows (auto), or by frame pointers", set_unwind,
     FIELD(unwind), false},
    {"drops", "auto|off", "Count dropped packets by reason and place, if the budget allows (auto)", set_drops,
     FIELD(no_drops), false},
    {"state-dir", "DIR", "Folder of the spool and the status socket (/var/lib/perfmote)", set_path,
     FIELD(state_dir), false},
    {"token-file", "FILE", "File with the bearer token to send", set_path, FIELD(route.token_file), false},
    {"ca", "FILE", "Authorities that may vouch for the collector (the system's)", set_path,
     FIELD(route.files.ca), false},
    {"cert", "FILE", "This box's certificate, then any intermediates", set_path, FIELD(route.files.cert),
     false},
    {"key", "FILE", "That certificate's private key (in the same file)", set_path, FIELD(route.files.key),
     false},
    {"proxy", "URL|none", "HTTP proxy to tunnel through (https_proxy and no_proxy)", set_proxy,
     FIELD(route.proxy), false},
    {"bind-device", "NAME", "Reach the collector only through this interface or VRF", set_interface,
     FIELD(route.marks.device), false},
    {"dscp", "CLASS", "Mark the uplink's packets: 0 to 63, or a name such as CS2", set_dscp,
     FIELD(route.marks.dscp), false},
    {"user", "NAME", "User, or UID:GID, that the courier runs as (nobody, if started by root)",
     set_short_name, FIELD(user), false},
    {"seccomp", NULL, "Limit system calls; --seccomp=no turns that off (yes)", flag_set_switch,
     FIELD(seccomp), false},
    {"syslog", NULL, "Log to /dev/log in place of standard error", flag_set_switch, FIELD(syslog), false},
    {0},
};

_Static_assert(COUNT_OF(run_flags) <= 64, "a set of flags has one bit for each");

const struct flag plan_flags[] = {
    {"pmu", "MODEL", "Plan for another core, such as cortex-a53; or for several, with commas", set_short_name,
     FIELD(counters.models), false},
    {"counters", "N", "Plan for this many general counters", set_counter_count,
     FIELD(counters.general_counters), false},
    {"nmi-watchdog", NULL, "Plan for a box whose NMI watchdog holds a counter", flag_set_switch,
     FIELD(counters.watchdog), false},
    {0},
};

const struct flag json_flags[] = {
    {"json", NULL, "Print JSON, one object a line", flag_set_switch, 0, false},
    {0},
};
