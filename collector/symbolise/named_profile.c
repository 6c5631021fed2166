#include "collector/symbolise/named_profile.h"

#include <math.h>

const char *const state_names[] = {"running", "sleeping", "disk", "runnable"};

void named_profile_init(struct named_profile *profile, struct store *store, struct symbol_cache *cache)
{
    *profile = (struct named_profile){
        .stacks.value_size = sizeof(struct named_stack),
        .rows.value_size = sizeof(struct sample_counts),
        .rules.value_size = sizeof(uint32_t),
        .idle.value_size = sizeof(uint64_t),
    };
    namer_init(&profile->namer, store, cache);
}

void named_profile_free(struct named_profile *profile)
{
    namer_free(&profile->namer);
    dictionary_free(&profile->texts);
    dictionary_free(&profile->stacks);
    dictionary_free(&profile->rows);
    dictionary_free(&profile->rules);
    dictionary_free(&profile->idle);
}

static size_t copy_stack(const struct named_profile *profile, uint32_t stack, uint32_t *functions)
{
    size_t size = dictionary_key_size(&profile->stacks, stack);
    memcpy(functions, dictionary_key(&profile->stacks, stack), size);
    return size / sizeof(*functions);
}

void named_profile_sample(const struct named_profile *profile, uint32_t row, struct named_sample *sample)
{
    const struct named_row *key = dictionary_key(&profile->rows, row);
    const struct named_stack *kernel = dictionary_value(&profile->stacks, key->kernel_stack);
    sample->comm = dictionary_key(&profile->texts, key->comm);
    sample->process = dictionary_key(&profile->texts, key->process);
    sample->pid = key->pid;
    sample->cgroup = dictionary_key(&profile->texts, key->cgroup);
    sample->event = dictionary_key(&profile->texts, key->event);
    sample->rule = key->rule ? dictionary_key(&profile->rules, key->rule - 1) : NULL;
    sample->state = key->state;
    sample->cpu = key->cpu;
    sample->context = kernel->context.context;
    sample->counts = *(const struct sample_counts *)dictionary_value(&profile->rows, row);
    sample->depth = copy_stack(profile, key->user_stack, sample->functions);
    sample->kernel_depth = copy_stack(profile, key->kernel_stack, sample->functions + sample->depth);
    sample->depth += sample->kernel_depth;
}

static bool is_of_event(const struct named_profile *profile, uint32_t event)
{
    return strcmp(dictionary_key(&profile->texts, event), profile->event) == 0;
}

void named_profile_choose_event(struct named_profile *profile, const char *event, bool alone)
{
    struct dictionary kept = {.value_size = sizeof(struct sample_counts)};
    profile->event = event;
    profile->total = (struct sample_counts){0};
    bool has_others = false;
    for (uint32_t i = 0; i < dictionary_count(&profile->rows); i++) {
        const struct named_row *row = dictionary_key(&profile->rows, i);
        if (is_of_event(profile, row->event))
            sample_counts_add(&profile->total, dictionary_value(&profile->rows, i));
        else
            has_others = true;
    }
    const uint64_t *idle = dictionary_find(&profile->idle, event, strlen(event) + 1);
    profile->samples_idle = idle ? *idle : 0;
    if (!alone || !has_others)
        return;
    for (uint32_t i = 0; i < dictionary_count(&profile->rows); i++) {
        const struct named_row *row = dictionary_key(&profile->rows, i);
        if (is_of_event(profile, row->event))
            sample_counts_add(dictionary_entry(&kept, row, sizeof(*row), NULL),
                              dictionary_value(&profile->rows, i));
    }
    dictionary_free(&profile->rows);
    profile->rows = kept;
}

bool named_profile_has_one_period(const struct named_profile *profile)
{
    for (uint32_t i = 0; i < dictionary_count(&profile->rows); i++) {
        const struct sample_counts *counts = dictionary_value(&profile->rows, i);
        if (is_of_event(profile, ((const struct named_row *)dictionary_key(&profile->rows, i))->event) &&
            (unsigned __int128)counts->weight * profile->total.samples !=
                (unsigned __int128)profile->total.weight * counts->samples)
            return false;
    }
    return true;
}

/* Samples have no time of their own, so a formula that divides by `cpu_seconds` gives nothing. */
bool named_profile_metric(const struct named_profile *profile, const struct metric_rule *rule,
                          const struct sample_counts *counts, double *value)
{
    const uint32_t *heard = dictionary_find(&profile->rules, rule, sizeof(*rule));
    double operands[WIRE_READS_MAX];
    for (size_t i = 0; i < WIRE_READS_MAX; i++)
        operands[i] = (double)counts->reads[i];
    return *heard + 1 == UINT32_C(1) << rule->event_count &&
           metric_rule_apply(rule, &profile->texts, operands, NAN, value) == METRIC_GOOD;
}
