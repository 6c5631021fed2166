#include "collector/symbolise/named_profile.h"

#include <math.h>

void named_profile_init(struct named_profile *profile, struct store *store, struct symbol_cache *cache)
{
    *profile = (struct named_profile){
        .stacks.value_size = sizeof(struct named_stack),
        .rows.value_size = sizeof(struct named_counts),
        .rules.value_size = sizeof(uint32_t),
        .start_ns = INT64_MAX,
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
}

size_t named_profile_bytes(const struct named_profile *profile)
{
    return namer_bytes(&profile->namer) + dictionary_bytes(&profile->texts) +
           dictionary_bytes(&profile->stacks) + dictionary_bytes(&profile->rows) + profile->output_bytes;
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
    sample->cgroup = dictionary_key(&profile->texts, key->cgroup);
    sample->event = dictionary_key(&profile->texts, key->event);
    sample->rule = key->rule ? dictionary_key(&profile->rules, key->rule - 1) : NULL;
    sample->cpu = key->cpu;
    sample->context = kernel->context.context;
    sample->counts = *(const struct named_counts *)dictionary_value(&profile->rows, row);
    sample->depth = copy_stack(profile, key->user_stack, sample->functions);
    sample->kernel_depth = copy_stack(profile, key->kernel_stack, sample->functions + sample->depth);
    sample->depth += sample->kernel_depth;
}

void named_counts_add(struct named_counts *sum, const struct named_counts *counts)
{
    sum->samples += counts->samples;
    sum->weight += counts->weight;
    for (size_t i = 0; i < WIRE_READS_MAX; i++)
        sum->reads[i] += counts->reads[i];
}

/* Samples have no time of their own, so a formula that divides by `cpu_seconds` gives nothing. */
bool named_profile_metric(const struct named_profile *profile, const struct metric_rule *rule,
                          const struct named_counts *counts, double *value)
{
    const uint32_t *heard = dictionary_find(&profile->rules, rule, sizeof(*rule));
    double operands[WIRE_READS_MAX];
    for (size_t i = 0; i < WIRE_READS_MAX; i++)
        operands[i] = (double)counts->reads[i];
    return *heard + 1 == UINT32_C(1) << rule->event_count &&
           metric_rule_apply(rule, &profile->texts, operands, NAN, value) == METRIC_GOOD;
}
