#include "collector/query/kinds.h"

#include <errno.h>
#include <strings.h>

#include "collector/query/query.h"
#include "common/text.h"

#define SAMPLE_FILTERS (PART_TASKS | PART_PROGRAM | PART_EVENT_AND_CPU | PART_STACKS)
#define TREE_FORMATS (1 << FORMAT_FOLDED | 1 << FORMAT_FLAME | 1 << FORMAT_HTML | 1 << FORMAT_SVG)
#define COMPILER_FORMATS (1 << FORMAT_AUTOFDO | 1 << FORMAT_BOLT)

static const char *check_annotate(const struct request *request)
{
    if (!request->program && !request->function)
        return "annotate needs --program NAME or --function NAME; `query events` lists the programs, and "
               "`query profile` the functions";
    return NULL;
}

static const char *check_diff(const struct request *request)
{
    if (!request_has_base(request))
        return "a comparison needs a base, as in --label firmware=4.2 --base-label firmware=4.1; or give "
               "--base-file, --base-device, or --base-from and --base-to";
    if (request->base.from_ns > request->base.to_ns)
        return "the base's range ends before it starts; swap base-from and base-to";
    if (request->base_is_rest && (!request->selection.device || request->base.device))
        return "--base-rest compares one --device with the others; give that, and no --base-device";
    return NULL;
}

static const char *check_processes(const struct request *request)
{
    if (request->comm || request->scope == WIRE_SCOPE(BPF))
        return "memory is a whole process's or a cgroup's: choose with --process, --pid or --scope cgroup";
    if (request->cgroup && request->scope != WIRE_SCOPE(CGROUP))
        return "--cgroup chooses among cgroups here; add --scope cgroup";
    if (request->scope == WIRE_SCOPE(CGROUP) && (request->process || request->pid))
        return "a cgroup's memory is that of all its processes; leave out --scope, or --process and --pid";
    return NULL;
}

static const char *check_branches(const struct request *request)
{
    if (request->context >= 0)
        return "a branch stack may span several contexts, so branches cannot be chosen by one; leave "
               "--context out";
    if (COMPILER_FORMATS >> request->format & 1 && (!request->module || !request->layout.count))
        return "an export is for one program or library: give --binary FILE, or --module and --segments";
    return NULL;
}

const struct query_kind query_kinds[] = {
    {"devices", "The boxes, with their labels and what they lack", .answer = query_devices},
    {"labels", "Every label that a box has had", .answer = query_labels},
    {"fleet", "Each box's load and losses", query_fleet, .parts = SAMPLE_FILTERS | PART_BY,
     .orders = "device|load|losses"},
    {"profile", "Where the CPU time went", query_profile, .parts = SAMPLE_FILTERS | PART_AMOUNT,
     .formats = TREE_FORMATS | 1 << FORMAT_PPROF},
    {"diff", "What grew between two firmwares, boxes or ranges, for the same device time", query_diff,
     .parts = SAMPLE_FILTERS | PART_AMOUNT | PART_BASE, .formats = TREE_FORMATS, .check = check_diff},
    {"verdict",
     "Whether the selection costs more than the base. Exits 0 for pass, 3 for regression, 4 for undecided",
     query_verdict, .parts = SAMPLE_FILTERS | PART_BASE, .check = check_diff, .status = query_verdict_status},
    {"outliers",
     "The boxes whose profile differs most from the others, each with the function that makes it so",
     query_outliers, .parts = SAMPLE_FILTERS},
    {"timeline", "The load over time", query_timeline, .parts = SAMPLE_FILTERS | PART_STEP},
    {"counters", "Counted events and metrics, for the box, its CPUs, cgroups and BPF programs",
     query_counters, .parts = PART_TASKS | PART_PROGRAM | PART_EVENT_AND_CPU | PART_SCOPE | PART_STEP},
    {"series", "Numbers that boxes measure over time, such as how often a sampled event happened",
     query_series, .parts = PART_SERIES | PART_STEP},
    {"packets", "Packets received, and the CPU time that each cost, stage by stage", query_packets,
     .parts = PART_TASKS | PART_EVENT_AND_CPU | PART_POOLED},
    {"drops", "Dropped packets, by reason, interface and function", query_drops,
     .parts = PART_STEP | PART_POOLED},
    {"processes", "The load, the resident memory and its growth, of processes or cgroups", query_processes,
     .parts = PART_TASKS | PART_EVENT_AND_CPU | PART_SCOPE, .check = check_processes,
     .orders = "growth|memory|load"},
    {"vitals", "Busy time, memory, pressure, conntrack, temperature, packets and drops, over time",
     query_vitals, .parts = PART_STEP | PART_POOLED},
    {"orders", "Each order, and whether each box is waiting for it, running it, done or has refused",
     .answer = query_orders},
    {"events", "Incidents, OOM kills, orders, and cgroups and BPF programs that came and went", query_events,
     .parts = PART_TASKS | PART_PROGRAM},
    {"annotate", "The samples of a BPF program or a function, by line of its source", query_annotate,
     .parts = SAMPLE_FILTERS | PART_AMOUNT, .check = check_annotate},
    {"health", "Samples seen, stored and dropped, and what the agent cost", .answer = query_health},
    {"losses", "What all the selected boxes have dropped, in one line", .answer = query_losses},
    {"branches", "Hot and badly predicted branches, and profiles for AutoFDO and BOLT", query_branches,
     .parts = PART_TASKS | PART_PROGRAM | PART_EVENT_AND_CPU | PART_BRANCHES, .formats = COMPILER_FORMATS,
     .check = check_branches, .orders = "count|mispredicted|cycles"},
    {"modules", "The builds that have samples and no names", query_modules, .parts = SAMPLE_FILTERS},
    {0},
};

const struct query_kind query_kind_scrape = {.name = "metrics", .answer = query_scrape};

static bool has_step(const struct request *request)
{
    return request->step_ns;
}

static bool has_base_flags(const struct request *request)
{
    return request_has_base(request) || request->per;
}

static bool is_pooled(const struct request *request)
{
    return request->pooled;
}

static bool has_by(const struct request *request)
{
    return request->by;
}

static bool has_branch_flags(const struct request *request)
{
    return request->module || request->runs || request->layout.count;
}

static const struct {
    enum request_part part;
    const char *flags;
    bool (*is_given)(const struct request *request); /* for a part that other kinds refuse */
} parts[] = {
    {PART_TASKS, "--process --pid --comm --cgroup", NULL},
    {PART_PROGRAM, "--program", NULL},
    {PART_EVENT_AND_CPU, "--event --cpu", NULL},
    {PART_SERIES, "--event", NULL},
    {PART_STACKS, "--function --context --state", NULL},
    {PART_AMOUNT, "--samples --weight", NULL},
    {PART_SCOPE, "--scope --per-cpu", NULL},
    {PART_STEP, "--step", has_step},
    {PART_BASE, "--base-device --base-label --base-from --base-to --base-rest --base-file --per",
     has_base_flags},
    {PART_BRANCHES, "--binary --module --segments --runs", has_branch_flags},
    {PART_POOLED, "--pooled", is_pooled},
    {PART_BY, "--by", has_by},
};

/* Fails, and names the kinds that have one of these parts or formats. */
static int refuse(const char *what, unsigned wanted_parts, unsigned wanted_formats, struct error *error)
{
    struct buffer names = {0};
    const char *last = "";
    for (const struct query_kind *kind = query_kinds; kind->name; kind++) {
        if (!(kind->parts & wanted_parts || kind->formats & wanted_formats))
            continue;
        buffer_print(&names, "%s%s", names.size ? ", " : "", last);
        last = kind->name;
    }
    buffer_print(&names, "%s%s", names.size ? " and " : "", last);
    const char *remedy = wanted_formats ? "use top or json" : "leave it out";
    int result = error_set(error, EINVAL, "%s: for %s only; %s", what, buffer_text(&names), remedy);
    buffer_free(&names);
    return result;
}

static int check_order(const struct query_kind *kind, const char *order, struct error *error)
{
    char list[64];
    const char *names[8];
    size_t count = 0;
    if (!kind->orders)
        return error_set(error, EINVAL, "--sort: %s has only one order; leave it out", kind->name);
    text_copy(list, sizeof(list), kind->orders);
    for (char *rest = list; rest;)
        names[count++] = strsep(&rest, "|");
    int result = LESSER(flag_choose(order, names, count, error), 0);
    if (result < 0)
        error_prefix(error, "--sort: ");
    return result;
}

static int check_request(const struct query_kind *kind, const struct request *request, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (!(kind->parts & parts[i].part) && parts[i].is_given && parts[i].is_given(request))
            return refuse(parts[i].flags, parts[i].part, 0, error);
    if (request->format > FORMAT_JSON && !(kind->formats >> request->format & 1))
        return refuse(format_names[request->format], 0, 1U << request->format, error);
    if (request->selection.from_ns > request->selection.to_ns)
        return error_set(error, EINVAL, "the range ends before it starts; swap from and to");
    if (request->samples && request->weight)
        return error_set(error, EINVAL, "--samples and --weight say opposite things; give one");
    if (request->sort && check_order(kind, request->sort, error) < 0)
        return -EINVAL;
    const char *fault = kind->check ? kind->check(request) : NULL;
    return fault ? error_set(error, EINVAL, "%s", fault) : 0;
}

const struct query_kind *query_find(const char *name, const struct request *request, struct error *error)
{
    const char *names[COUNT_OF(query_kinds) - 1];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        names[i] = query_kinds[i].name;
    int position = flag_choose(name, names, COUNT_OF(names), error);
    if (position < 0) {
        error_prefix(error, "unknown kind of query: ");
        return NULL;
    }
    const struct query_kind *kind = &query_kinds[position];
    return request && check_request(kind, request, error) < 0 ? NULL : kind;
}

/* Lists of flags go below their kind, on as many lines as they need. */
static void describe_flags(struct buffer *out, size_t *column, const char *flags)
{
    const size_t indent = 13;
    const size_t width = 100;
    if (*column + strlen(flags) >= width) {
        buffer_print(out, "\n%*s", (int)indent, "");
        *column = indent;
    }
    buffer_print(out, " %s", flags);
    *column += strlen(flags) + 1;
}

void query_kinds_describe(struct buffer *out)
{
    for (const struct query_kind *kind = query_kinds; kind->name; kind++) {
        size_t column = KIB; /* so that the first flags start a line */
        buffer_print(out, "\n  %-9s %s", kind->name, kind->help);
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            if (kind->parts & parts[i].part)
                describe_flags(out, &column, parts[i].flags);
        struct buffer formats = {0};
        if (kind->orders)
            buffer_print(&formats, "--sort %s", kind->orders);
        if (formats.size)
            describe_flags(out, &column, buffer_text(&formats));
        formats.size = 0;
        for (size_t format = 0; format < FORMATS; format++)
            if (kind->formats >> format & 1)
                buffer_print(&formats, "%s%s", formats.size ? "|" : "--format top|json|",
                             format_names[format]);
        if (formats.size)
            describe_flags(out, &column, buffer_text(&formats));
        buffer_free(&formats);
    }
}
