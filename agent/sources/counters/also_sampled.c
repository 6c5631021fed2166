#include "agent/sources/counters/also_sampled.h"

#include <errno.h>
#include <strings.h>

#include "common/log.h"
#include "common/text.h"
#include "common/units.h"

/* Takes a term such as period=100 out of an event's spelling, with the slashes if it was the only one. */
static int cut_term(char *name, const char *key, uint64_t most, uint64_t *value, struct error *error)
{
    char *term = strcasestr(name, key);
    if (!term || term == name || !strchr("/,", term[-1]))
        return 0;
    char *end = term + strcspn(term, ",/");
    char number[32] = "";
    text_append(number, sizeof(number), "%.*s", (int)(end - term - strlen(key)), term + strlen(key));
    if (*end == '/' && term[-1] == '/') {
        term[-1] = *++end ? ':' : '\0'; /* modifiers may follow */
        end += *end == ':';
    } else if (*end == ',') {
        end++;
    } else {
        term--;
    }
    memmove(term, end, strlen(end) + 1);
    int result = units_parse_count(number, 1, most, value, error);
    if (result < 0)
        error_prefix(error, "%s", key);
    return result;
}

static int cut_rate(char *name, struct also_sampled *also, struct error *error)
{
    uint64_t frequency = 0;
    if (cut_term(name, "period=", UINT64_C(1) << 40, &also->period, error) < 0 ||
        cut_term(name, "freq=", 100000, &frequency, error) < 0)
        return -EINVAL;
    also->frequency = (unsigned)frequency;
    return also->period && frequency
               ? error_set(error, EINVAL, "%s has a period and a frequency; give one", name)
               : 0;
}

static bool same_event(const struct event *a, const struct event *b)
{
    return strcasecmp(a->name, b->name) == 0 ||
           (a->code.type == b->code.type &&
            memcmp(a->code.config, b->code.config, sizeof(a->code.config)) == 0 &&
            a->code.exclude_user == b->code.exclude_user && a->code.exclude_kernel == b->code.exclude_kernel);
}

/* Which event is the main one may depend on the box, so that it is no error to name it again. */
static int resolve(struct core_plan *plan, struct also_sampled also, const char *name,
                   const struct catalogue *catalogue, struct error *error)
{
    int result = event_resolve(&also.event, name, &plan->core, catalogue, error);
    if (result == 0 && !event_can_sample(&also.event, &plan->core))
        result = error_set(error, ENOENT, "it can be counted here, but cannot drive sampling");
    if (result == 0 && same_event(&also.event, &plan->sample_event))
        result = error_set(error, ENOENT, "it drives the main profile already");
    for (size_t i = 0; result == 0 && i < plan->also_count; i++)
        if (same_event(&also.event, &plan->also[i].event))
            result = error_set(error, ENOENT, "it is %s by another name", plan->also[i].event.name);
    if (result < 0) {
        text_copy(also.event.name, sizeof(also.event.name), name);
        text_copy(also.why_not, sizeof(also.why_not), error->text);
    }
    plan->also[plan->also_count++] = also;
    return result;
}

static int add(struct counter_plan *plan, char *name, const struct catalogue *catalogue, struct error *error)
{
    struct core_plan *first = plan->cores;
    struct also_sampled also = {0};
    if (first->also_count == ALSO_SAMPLED_MAX)
        return error_set(error, EINVAL, "at most %d events can be sampled beside the main one",
                         ALSO_SAMPLED_MAX);
    if (cut_rate(name, &also, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < first->also_count; i++)
        if (strcasecmp(first->also[i].event.name, name) == 0)
            return error_set(error, EINVAL, "%s is given twice; an event has one profile", name);
    bool misspelt = true; /* it may be another core's alias */
    for (size_t i = 0; i < plan->core_count; i++)
        misspelt &= resolve(&plan->cores[i], also, name, catalogue, error) == -EINVAL;
    return misspelt ? -EINVAL : 0;
}

int also_sampled_plan(struct counter_plan *plan, const char *list, const struct catalogue *catalogue,
                      struct error *error)
{
    char names[COUNTER_LIST_BYTES];
    text_copy(names, sizeof(names), list);
    int result = 0;
    for (char *rest = names, *name; result == 0 && (name = event_list_next(&rest));)
        result = add(plan, name, catalogue, error);
    if (result < 0)
        error_prefix(error, "--also-sample: ");
    return result;
}

bool also_sampled_anywhere(const struct counter_plan *plan, size_t position)
{
    bool any = false;
    for (size_t i = 0; i < plan->core_count; i++)
        any |= position < plan->cores[i].also_count && !plan->cores[i].also[position].why_not[0];
    return any;
}

bool also_sampled_log_left_out(const struct core_plan *plan)
{
    bool any = false;
    for (const struct also_sampled *also = plan->also; also < plan->also + plan->also_count; also++) {
        if (also->why_not[0])
            log_warning("--also-sample %s is left out%s%s: %s", also->event.name,
                        plan->core.pmu[0] ? " on " : "", plan->core.pmu, also->why_not);
        any |= also->why_not[0] != '\0';
    }
    return any;
}
