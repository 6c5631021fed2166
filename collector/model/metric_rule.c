#include "collector/model/metric_rule.h"

#include <math.h>

#include "collector/base/box_text.h"

uint32_t texts_add(struct dictionary *texts, WireBytes text)
{
    struct buffer buffer = {0};
    uint32_t number = dictionary_add_text(texts, box_text(&buffer, text));
    buffer_free(&buffer);
    return number;
}

struct metric_rule metric_rule_read(const WireMetric *metric, const WireBytes *names,
                                    struct dictionary *texts)
{
    struct metric_rule rule = {
        .least = metric->least, .most = metric->most, .event_count = metric->n_operands};
    rule.name = texts_add(texts, metric->name);
    rule.formula = texts_add(texts, metric->formula);
    for (size_t i = 0; i < metric->n_operands; i++)
        rule.events[i] = texts_add(texts, names[metric->operands[i]]);
    return rule;
}

enum metric_verdict metric_rule_apply(const struct metric_rule *rule, const struct dictionary *texts,
                                      const double *counts, double seconds, double *value)
{
    struct formula_inputs inputs = {.count = rule->event_count, .seconds = seconds};
    memcpy(inputs.counts, counts, inputs.count * sizeof(*counts));
    if (!formula_evaluate(dictionary_key(texts, rule->formula), &inputs, value) || !isfinite(*value))
        return METRIC_UNDEFINED;
    return formula_plausible(*value, rule->least, rule->most) ? METRIC_GOOD : METRIC_IMPLAUSIBLE;
}
