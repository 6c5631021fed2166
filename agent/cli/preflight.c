#include "agent/cli/preflight.h"

#include <errno.h>
#include <stdlib.h>

#include "agent/cli/config_file.h"
#include "agent/config/ini_text.h"
#include "common/log.h"
#include "common/text.h"
#include "common/units.h"

struct inquiry {
    const struct settings *settings;
    const struct error *failure;
    bool over_budget;
};

/* Whether that one key, alone, fails in the same words. */
static bool fails_alone(const struct inquiry *inquiry, const char *key, const char *value)
{
    struct counter_request request = inquiry->settings->counters;
    const struct {
        const char *key;
        char *field;
        size_t capacity;
    } fields[] = {
        {"event", request.events, sizeof(request.events)},
        {"metric", request.metrics, sizeof(request.metrics)},
        {"sample-event", request.sample_event, sizeof(request.sample_event)},
        {"also-sample", request.also_sampled, sizeof(request.also_sampled)},
        {"sample-metric", request.sample_metric, sizeof(request.sample_metric)},
    };
    bool is_counter_key = false;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        bool matches = strcmp(key, fields[i].key) == 0;
        text_copy(fields[i].field, fields[i].capacity, matches ? value : "");
        is_counter_key |= matches;
    }
    if (!is_counter_key)
        return false;
    struct counter_plan plan;
    struct error error;
    int result = counter_plan_make(&plan, &request, &inquiry->settings->sampled, &error);
    counter_plan_free(&plan);
    return result < 0 && strcmp(error.text, inquiry->failure->text) == 0;
}

/* Some values can be judged only once everything has been read, so their line is looked for afterwards. */
static int blame(void *context, const struct ini_pair *pair, struct error *error)
{
    const struct inquiry *inquiry = context;
    char key[64];
    uint64_t bytes;
    config_file_key(key, sizeof(key), pair->key);
    if (!pair->value)
        return 0;
    bool guilty = inquiry->over_budget
                      ? strcmp(key, "memory") == 0 && units_parse_size(pair->value, &bytes, error) == 0 &&
                            bytes == inquiry->settings->memory_bytes
                      : fails_alone(inquiry, key, pair->value);
    return guilty ? error_set(error, ECANCELED, "%s", inquiry->failure->text) : 0;
}

bool preflight_run(const struct settings *settings, struct counter_plan *counters, struct budget *budget,
                   int *status)
{
    struct error error;
    struct inquiry inquiry = {settings, &error, false};
    int result = counter_plan_make(counters, &settings->counters, &settings->sampled, &error);
    if (result == 0 && budget)
        inquiry.over_budget = (result = budget_plan(budget, settings, counters, &error)) < 0;
    if (result == 0)
        return true;
    struct error placed;
    bool has_own_place =
        settings->counters.metric_file[0] && text_after(error.text, settings->counters.metric_file);
    bool found = false;
    for (size_t i = settings->configs.count; !has_own_place && !found && i-- > 0;)
        found = ini_file_read(settings->configs.at[i], blame, &inquiry, &placed) == -ECANCELED;
    log_error("%s", found ? placed.text : error.text);
    *status = result == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
    return false;
}
