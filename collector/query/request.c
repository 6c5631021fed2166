#include "collector/query/request.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "collector/base/box_text.h"
#include "collector/base/label_flag.h"
#include "collector/base/timestamp.h"
#include "collector/model/cgroup_path.h"
#include "collector/symbolise/context.h"
#include "collector/symbolise/named_profile.h"
#include "common/clock.h"
#include "common/text.h"
#include "common/units.h"

/* A range from a day to the same day is that day. */
static int set_edge(struct store_selection *selection, int64_t *edge_ns, const char *value,
                    struct error *error)
{
    int result = timestamp_parse(value, clock_ns(CLOCK_REALTIME), edge_ns, error);
    bool is_day = !strchr(value, ':') && value[strspn(value, "0123456789.")];
    if (result == 0 && is_day && selection->from_ns == selection->to_ns &&
        selection->to_ns % STORE_DAY_NS == 0)
        selection->to_ns += STORE_DAY_NS;
    return result;
}

static int set_from(void *selection, const char *value, struct error *error)
{
    return set_edge(selection, &((struct store_selection *)selection)->from_ns, value, error);
}

static int set_to(void *selection, const char *value, struct error *error)
{
    return set_edge(selection, &((struct store_selection *)selection)->to_ns, value, error);
}

static int set_seconds(void *field, const char *value, struct error *error)
{
    int64_t span_ns = 0;
    int result = units_parse_duration(value, &span_ns, error);
    if (*(int64_t *)field == INT64_MIN)
        *(int64_t *)field = clock_ns(CLOCK_REALTIME) - span_ns;
    return result;
}

static int set_threshold(void *field, const char *value, struct error *error)
{
    char *end;
    double percent = strtod(value, &end);
    if (end == value || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent <= 1e6))
        return error_set(error, EINVAL, "'%s' is not a percentage; write one like 3 or 2.5%%", value);
    *(double *)field = percent / 100;
    return 0;
}

static int set_limit(void *request, const char *value, struct error *error)
{
    ((struct request *)request)->has_limit = true;
    return units_parse_count(value, 0, UINT32_MAX, &((struct request *)request)->limit, error);
}

static int set_count(void *field, const char *value, struct error *error)
{
    return units_parse_count(value, 0, UINT32_MAX, field, error);
}

static int set_pid(void *field, const char *value, struct error *error)
{
    return units_parse_count(value, 1, UINT32_MAX, field, error);
}

static int set_step(void *field, const char *value, struct error *error)
{
    int result = units_parse_duration(value, field, error);
    if (result == 0 && *(int64_t *)field < NS_PER_S)
        return error_set(error, EINVAL, "'%s' is too short a step; give 1s or more", value);
    return result;
}

static int set_context(void *field, const char *value, struct error *error)
{
    *(int *)field = flag_choose(value, context_names, CONTEXTS, error);
    return LESSER(*(int *)field, 0);
}

static int set_state(void *field, const char *value, struct error *error)
{
    int position = flag_choose(value, state_names + 1, COUNT_OF(state_names) - 1, error);
    *(int *)field = position + 1;
    return LESSER(position, 0);
}

const char *const scope_names[] = {
    [WIRE_SCOPE(SYSTEM)] = "system", [WIRE_SCOPE(CGROUP)] = "cgroup", [WIRE_SCOPE(BPF)] = "bpf"};

static int set_scope(void *field, const char *value, struct error *error)
{
    *(int *)field = flag_choose(value, scope_names, COUNT_OF(scope_names), error);
    return LESSER(*(int *)field, 0);
}

const char *const format_names[] = {"top",     "json", "folded", "pprof", "flame",
                                    "autofdo", "bolt", "html",   "svg"};

static int set_format(void *field, const char *value, struct error *error)
{
    int position = flag_choose(value, format_names, FORMATS, error);
    *(enum format *)field = GREATER(position, 0);
    return LESSER(position, 0);
}

static int set_json(void *field, const char *value, struct error *error)
{
    bool json = false;
    int result = flag_set_switch(&json, value, error);
    if (json)
        *(enum format *)field = FORMAT_JSON;
    return result;
}

#define FIELD(name) offsetof(struct request, name)

const struct flag request_flags[] = {
    {"device", "NAME", "Only this box, or all with this host name", flag_set_text, FIELD(selection.device),
     false},
    {"label", "KEY=VALUE", "Only what was sent with this label; repeatable", label_flag_add,
     FIELD(selection.labels), true},
    {"from", "TIME", "From this time: RFC 3339, or a duration such as 2h for that long ago", set_from,
     FIELD(selection), false},
    {"to", "TIME", "Up to this time", set_to, FIELD(selection), false},
    {"seconds", "N", "From that long ago, unless --from is given", set_seconds, FIELD(selection.from_ns),
     false},
    {"base-device", "NAME", "For diff: compare with this box", flag_set_text, FIELD(base.device), false},
    {"base-label", "KEY=VALUE", "For diff: compare with what has this value; repeatable", label_flag_add,
     FIELD(base.labels), true},
    {"base-from", "TIME", "For diff: compare with the range from this time", set_from, FIELD(base), false},
    {"base-to", "TIME", "For diff: compare with the range up to this time", set_to, FIELD(base), false},
    {"base-rest", NULL, "For diff: compare --device with all the other selected boxes", flag_set_switch,
     FIELD(base_is_rest), false},
    {"threshold", "PERCENT", "For verdict: the increase that is too much (5)", set_threshold,
     FIELD(threshold), false},
    {"per", "packet|run|EVENT", "For diff: divide by packets, runs or a counted event, in place of time",
     flag_set_text, FIELD(per), false},
    {"step", "DURATION", "A line for each step of this length", set_step, FIELD(step_ns), false},
    {"comm", "NAME", "Only threads with this name", flag_set_text, FIELD(comm), false},
    {"process", "NAME", "Only this program, whatever its threads are called", flag_set_text, FIELD(process),
     false},
    {"pid", "N", "Only this process", set_pid, FIELD(pid), false},
    {"cgroup", "PATH", "Only this cgroup and those below it", flag_set_text, FIELD(cgroup), false},
    {"event", "NAME", "Only samples that this event drove; only this event or metric", flag_set_text,
     FIELD(event), false},
    {"program", "NAME", "Only this BPF program, by name or tag", flag_set_text, FIELD(program), false},
    {"function", "NAME", "Only stacks through this function; the one to annotate", flag_set_text,
     FIELD(function), false},
    {"lines", NULL, "Tell a profile's frames apart by file and line", flag_set_switch, FIELD(lines), false},
    {"all", NULL, "Also list the modules that have their names", flag_set_switch, FIELD(all), false},
    {"cpu", "N", "Only this CPU", set_count, FIELD(cpu), false},
    {"context", "task|softirq|irq", "Only this context", set_context, FIELD(context), false},
    {"state", "sleeping|disk|runnable", "Only these waits", set_state, FIELD(state), false},
    {"scope", "system|cgroup|bpf", "Only the figures of the box, of cgroups, or of BPF programs", set_scope,
     FIELD(scope), false},
    {"per-cpu", NULL, "Counters for each CPU, in place of the box's", flag_set_switch, FIELD(per_cpu), false},
    {"weight", NULL, "Count events, even where each sample stands for as many", flag_set_switch,
     FIELD(weight), false},
    {"samples", NULL, "Count samples, whatever each stands for", flag_set_switch, FIELD(samples), false},
    {"idle", NULL, "Also show samples that are nothing but the idle loop", flag_set_switch, FIELD(idle),
     false},
    {"module", "NAME", "Only branches in this file, by name or build id", flag_set_text, FIELD(module),
     false},
    {"runs", NULL, "The straight runs between branches, in place of the edges", flag_set_switch, FIELD(runs),
     false},
    {"sort", "ORDER", "What to list first; each kind above has its orders, and the first is its default",
     flag_set_text, FIELD(sort), false},
    {"by", "KEY", "A line for each value of this label, in place of one for each device", flag_set_text,
     FIELD(by), false},
    {"pooled", NULL, "One line for all the devices, in place of one for each", flag_set_switch, FIELD(pooled),
     false},
    {"segments", "LIST", "Where --module is loaded, for an export; --binary fills it in", binary_layout_parse,
     FIELD(layout), false},
    {"format", "FORMAT",
     "top (a table) or json; for some kinds html, svg, folded, pprof, flame, autofdo or bolt (top)",
     set_format, FIELD(format), false},
    {"json", NULL, "The same as --format json", set_json, FIELD(format), false},
    {"limit", "N", "Lines in a table that ranks; 0 is all (50)", set_limit, 0, false},
    {0},
};

void request_init(struct request *request)
{
    *request = (struct request){.selection = {.from_ns = INT64_MIN, .to_ns = INT64_MAX},
                                .base = {.from_ns = INT64_MIN, .to_ns = INT64_MAX},
                                .cpu = -1,
                                .context = -1,
                                .scope = -1,
                                .threshold = 0.05,
                                .limit = 50};
}

void request_free(struct request *request)
{
    json_decref(request->selection.labels);
    json_decref(request->base.labels);
    request->selection.labels = request->base.labels = NULL;
}

bool request_has_task(const struct request *request)
{
    return request->comm || request->process || request->pid || request->cgroup;
}

bool request_matches_task(const struct request *request, const WireTask *task, struct buffer *scratch)
{
    return (!request->pid || request->pid == task->pid) &&
           (!request->state || request->state == (int)task->state) &&
           (!request->comm || strcmp(box_text(scratch, task->comm), request->comm) == 0) &&
           (!request->process || strcmp(box_text(scratch, wire_task_process(task)), request->process) == 0) &&
           (!request->cgroup || cgroup_path_is_within(box_text(scratch, task->cgroup), request->cgroup));
}

bool request_is_of_packet_path(const struct request *request)
{
    return request->per && strcasecmp(request->per, "packet") == 0 && !request_has_task(request) &&
           request->context < 0;
}

bool request_sorts_by(const struct request *request, const char *order)
{
    return request->sort && strcasecmp(request->sort, order) == 0;
}

static bool has_range(const struct store_selection *selection)
{
    return selection->from_ns != INT64_MIN || selection->to_ns != INT64_MAX;
}

bool request_has_base(const struct request *request)
{
    return request->base.runs || request->base_is_rest || request->base.device || request->base.labels ||
           has_range(&request->base);
}

struct store_selection request_base(const struct request *request)
{
    struct store_selection base = has_range(&request->base) ? request->base : request->selection;
    base.runs = request->base.runs;
    base.device =
        request->base.device || request->base_is_rest ? request->base.device : request->selection.device;
    base.labels = request->selection.labels || request->base.labels ? json_object() : NULL;
    json_object_update(base.labels, request->selection.labels);
    json_object_update(base.labels, request->base.labels);
    return base;
}
