#include "collector/model/counter_sums.h"

#include "collector/base/box_text.h"
#include "collector/model/cgroup_path.h"
#include "collector/model/program_name.h"
#include "common/text.h"

void counter_sums_init(struct counter_sums *sums, struct counter_choice choice)
{
    *sums = (struct counter_sums){.choice = choice, .lines.value_size = sizeof(struct counter_sum)};
}

void counter_sums_free(struct counter_sums *sums)
{
    dictionary_free(&sums->texts);
    dictionary_free(&sums->rules);
    dictionary_free(&sums->lines);
}

double counter_sum_scaled(const struct counter_sum *sum, size_t operand)
{
    return GREATER(sum->scaled[operand], 0) * ((double)sum->enabled_ns / (double)sum->measured_ns);
}

struct addition {
    const WireCounterGroup *group;
    const WireReading *reading;
    struct counted_time time;
};

/* Each reading is scaled by its own coverage, since CPUs differ in both. */
static void add_to_line(struct counter_sums *sums, const struct counter_line *line,
                        const struct addition *addition, const uint32_t *members, size_t count)
{
    const WireReading *reading = addition->reading;
    struct counter_sum *sum = dictionary_entry(&sums->lines, line, sizeof(*line), NULL);
    extent_add(&sum->extent, addition->time.extent);
    if (sum->last_run != addition->time.run)
        sum->covered_ns = capped_sum(sum->covered_ns, addition->time.step_covered_ns);
    sum->last_run = addition->time.run;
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
    WireBytes names[WIRE_GROUP_EVENTS_MAX];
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
    buffer_print(&path, "/%s", sums->choice.cgroup + strspn(sums->choice.cgroup, "/"));
    while (path.size > 1 && path.bytes[path.size - 1] == '/')
        path.size--;
    uint32_t number = texts_add(&sums->texts, wire_bytes(path.bytes, path.size));
    buffer_free(&path);
    return number;
}

/* The subject of a program without a name is its tag. */
static bool is_of_chosen_program(const struct counter_sums *sums, const struct counter_line *line)
{
    struct program_name program = {.name = dictionary_key(&sums->texts, line->subject),
                                   .table = dictionary_key(&sums->texts, line->table)};
    text_copy(program.tag, sizeof(program.tag), dictionary_key(&sums->texts, line->tag));
    if (strcmp(program.name, program.tag) == 0)
        program.name = "";
    return program_name_matches(program, sums->choice.program);
}

void counter_sums_add(struct counter_sums *sums, const WireBatch *body, const WireReading *reading,
                      struct counted_time time)
{
    const struct counter_choice *choice = &sums->choice;
    struct addition addition = {body->counter_groups[reading->group], reading, time};
    struct counter_line line = {
        .cpu = -1, .scope = reading->scope, .subject = texts_add(&sums->texts, reading->subject)};
    line.tag = dictionary_add_text(&sums->texts, box_id_text(reading->tag).text);
    line.table = dictionary_add_text(&sums->texts, box_id_text(reading->table).text);
    if (choice->step_ns) {
        line.interval = (uint64_t)(time.extent.end_ns / choice->step_ns);
    } else if (choice->by_interval) {
        line.run = time.run;
        line.interval = body->counter_interval;
    }
    if (choice->scope >= 0 && (int)reading->scope != choice->scope)
        return;
    if (choice->program && (reading->scope != WIRE_SCOPE(BPF) || !is_of_chosen_program(sums, &line)))
        return;
    if (reading->scope == WIRE_SCOPE(BPF) && !choice->cgroup && choice->cpu < 0 && !choice->per_cpu) {
        add_lines(sums, line, &addition);
    } else if (reading->scope == WIRE_SCOPE(SYSTEM) && !choice->cgroup &&
               (choice->cpu < 0 || choice->cpu == reading->cpu)) {
        line.cpu = choice->per_cpu || choice->cpu >= 0 ? (int64_t)reading->cpu : -1;
        add_lines(sums, line, &addition);
    } else if (reading->scope == WIRE_SCOPE(CGROUP) && choice->cpu < 0 && !choice->per_cpu) {
        /* Time that could not be given to a cgroup is somewhere below the root. */
        bool whole_tree = choice->cgroup && !choice->cgroup[strspn(choice->cgroup, "/")];
        if (!whole_tree && !cgroup_path_is_within(dictionary_key(&sums->texts, line.subject), choice->cgroup))
            return;
        line.subject = choice->cgroup ? subtree_name(sums) : line.subject;
        add_lines(sums, line, &addition);
    }
}

enum metric_verdict counter_sums_metric(const struct counter_sums *sums, const struct counter_line *line,
                                        const struct counter_sum *sum, double *value)
{
    const struct metric_rule *rule = dictionary_key(&sums->rules, (uint32_t)line->what);
    if (!sum->measured_ns || !sum->heard)
        return METRIC_UNDEFINED;
    double counts[FORMULA_OPERANDS_MAX];
    for (size_t i = 0; i < rule->event_count; i++)
        counts[i] = counter_sum_scaled(sum, i);
    enum metric_verdict verdict =
        metric_rule_apply(rule, &sums->texts, counts, (double)sum->enabled_ns / NS_PER_S, value);
    return sum->implausible ? METRIC_IMPLAUSIBLE : verdict;
}

void counter_sums_mark_implausible(struct counter_sums *sums)
{
    struct dictionary *lines = &sums->lines;
    for (uint32_t i = 0; i < dictionary_count(lines); i++) {
        struct counter_line line = *(const struct counter_line *)dictionary_key(lines, i);
        double value;
        if (!line.is_metric ||
            counter_sums_metric(sums, &line, dictionary_value(lines, i), &value) != METRIC_IMPLAUSIBLE)
            continue;
        const struct metric_rule *rule = dictionary_key(&sums->rules, (uint32_t)line.what);
        line.is_metric = line.pmu = 0;
        for (size_t operand = 0; operand < rule->event_count; operand++) {
            line.what = rule->events[operand];
            struct counter_sum *sum = dictionary_find(lines, &line, sizeof(line));
            if (sum)
                sum->implausible = true;
        }
    }
}

double counter_sums_share_of_runs(const struct counter_sums *sums, struct counter_line line,
                                  const struct counter_sum *sum)
{
    line.is_metric = line.pmu = 0;
    line.what = intern_find(&sums->texts.keys, "runs", sizeof("runs"));
    const struct counter_sum *all = dictionary_find(&sums->lines, &line, sizeof(line));
    if (line.scope != WIRE_SCOPE(BPF) || !all)
        return 1;
    return sum->runs && all->value > sum->runs ? (double)sum->runs / (double)all->value : 1;
}
