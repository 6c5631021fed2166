#include "collector/query/counter_sums.h"

#include "collector/ingest/validate.h"
#include "collector/symbolise/program_name.h"

void counter_sums_init(struct counter_sums *sums, const struct request *request)
{
    *sums = (struct counter_sums){.request = request, .lines.value_size = sizeof(struct counter_sum)};
}

void counter_sums_free(struct counter_sums *sums)
{
    dictionary_free(&sums->texts);
    dictionary_free(&sums->rules);
    dictionary_free(&sums->lines);
}

size_t counter_sums_bytes(const struct counter_sums *sums)
{
    return dictionary_bytes(&sums->texts) + dictionary_bytes(&sums->rules) + dictionary_bytes(&sums->lines);
}

double counter_sum_scaled(const struct counter_sum *sum, size_t operand)
{
    return GREATER(sum->scaled[operand], 0) * ((double)sum->enabled_ns / (double)sum->measured_ns);
}

struct addition {
    const WireCounterGroup *group;
    const WireReading *reading;
    int64_t start_ns;
    int64_t end_ns;
};

/* Each reading is scaled by its own coverage, since CPUs differ in both. */
static void add_to_line(struct counter_sums *sums, const struct counter_line *line,
                        const struct addition *addition, const uint32_t *members, size_t count)
{
    const WireReading *reading = addition->reading;
    bool added;
    struct counter_sum *sum = dictionary_entry(&sums->lines, line, sizeof(*line), &added);
    sum->start_ns = added ? addition->start_ns : LESSER(sum->start_ns, addition->start_ns);
    sum->end_ns = added ? addition->end_ns : GREATER(sum->end_ns, addition->end_ns);
    sum->enabled_ns += reading->enabled_ns;
    if (!reading->running_ns)
        return;
    sum->running_ns += reading->running_ns;
    sum->measured_ns += reading->enabled_ns;
    sum->value += reading->values[members[0]];
    sum->implausible |= reading->running_ns > reading->enabled_ns + reading->enabled_ns / 100;
    bool heard = true;
    for (size_t i = 0; i < count; i++) {
        sum->scaled[i] +=
            (double)reading->values[members[i]] * ((double)reading->enabled_ns / (double)reading->running_ns);
        heard &= !addition->group->events[members[i]]->silent;
        bool known = members[i] < reading->n_overheads && reading->overheads[members[i]] >= 0;
        double overhead = known ? reading->overheads[members[i]] * (double)reading->runs : 0;
        sum->scaled[i] -= overhead;
        sum->overhead += i ? 0 : overhead;
        sum->overhead_unknown |= !known;
    }
    sum->runs += reading->runs;
    sum->heard |= heard;
}

static void add_lines(struct counter_sums *sums, struct counter_line line, const struct addition *addition)
{
    const WireCounterGroup *group = addition->group;
    WireBytes names[GROUP_EVENTS_MAX];
    for (uint32_t i = 0; i < group->n_events; i++) {
        names[i] = group->events[i]->name;
        line.what = texts_add(&sums->texts, names[i]);
        if (!group->events[i]->repeated)
            add_to_line(sums, &line, addition, &i, 1);
    }
    line.is_metric = true;
    line.pmu = texts_add(&sums->texts, group->pmu);
    for (size_t i = 0; i < group->n_metrics; i++) {
        struct metric_rule rule = metric_rule_read(group->metrics[i], names, &sums->texts);
        line.what = dictionary_add(&sums->rules, &rule, sizeof(rule), NULL);
        add_to_line(sums, &line, addition, group->metrics[i]->operands, group->metrics[i]->n_operands);
    }
}

/* The name of a subtree's sum: the filter, with one slash in front and none behind. */
static uint32_t subtree_name(struct counter_sums *sums)
{
    struct buffer path = {0};
    buffer_print(&path, "/%s", sums->request->cgroup + strspn(sums->request->cgroup, "/"));
    while (path.size > 1 && path.bytes[path.size - 1] == '/')
        path.size--;
    uint32_t number = texts_add(&sums->texts, wire_bytes(path.bytes, path.size));
    buffer_free(&path);
    return number;
}

void counter_sums_add(struct counter_sums *sums, int64_t run, const WireBatch *body,
                      const WireReading *reading, int64_t end_ns)
{
    const struct request *request = sums->request;
    struct addition addition = {body->counter_groups[reading->group], reading,
                                end_ns - (int64_t)body->clock->span_ns, end_ns};
    struct counter_line line = {
        .cpu = -1, .scope = reading->scope, .subject = texts_add(&sums->texts, reading->subject)};
    if (request->step_ns) {
        line.interval = (uint64_t)(end_ns / request->step_ns);
    } else if (request->format == FORMAT_JSON) {
        line.run = run;
        line.interval = body->counter_interval;
    }
    if (request->scope >= 0 && (int)reading->scope != request->scope)
        return;
    if (request->program &&
        (reading->scope != WIRE_SCOPE(BPF) ||
         !program_name_matches((struct program_name){.name = dictionary_key(&sums->texts, line.subject)},
                               request->program)))
        return;
    if (reading->scope == WIRE_SCOPE(BPF) && !request->cgroup && request->cpu < 0 && !request->per_cpu) {
        add_lines(sums, line, &addition);
    } else if (reading->scope == WIRE_SCOPE(SYSTEM) && !request->cgroup &&
               (request->cpu < 0 || request->cpu == reading->cpu)) {
        line.cpu = request->per_cpu || request->cpu >= 0 ? (int64_t)reading->cpu : -1;
        add_lines(sums, line, &addition);
    } else if (reading->scope == WIRE_SCOPE(CGROUP) && request->cpu < 0 && !request->per_cpu) {
        /* Time that could not be given to a cgroup is somewhere below the root. */
        bool whole_tree = request->cgroup && !request->cgroup[strspn(request->cgroup, "/")];
        if (!whole_tree && !request_matches_cgroup(request, dictionary_key(&sums->texts, line.subject)))
            return;
        line.subject = request->cgroup ? subtree_name(sums) : line.subject;
        add_lines(sums, line, &addition);
    }
}
