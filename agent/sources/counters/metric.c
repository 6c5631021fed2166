#include "agent/sources/counters/metric.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "agent/linux/small_file.h"
#include "agent/sources/counters/event_names.h"
#include "common/text.h"

enum {
    DEPTH_MAX = 6 /* of metrics within metrics */
};

struct expansion {
    struct metric *metric;
    const struct core *core;
    const struct catalogue *catalogue;
    struct error *error;
    struct error *lack; /* the first thing that the core lacks; reading goes on, to find mistakes */
};

#define EMIT(expansion, ...) text_append((expansion)->metric->formula, FORMULA_BYTES, __VA_ARGS__)

const char *metric_members(const char *name, const struct core *core, const struct catalogue *catalogue)
{
    const struct catalogue_entry *entry = catalogue_find(catalogue, core->model, ENTRY_METRIC, name);
    bool is_list = entry && strchr(entry->value, ',') && !strpbrk(entry->value, "/*+({:");
    return is_list ? entry->value : NULL;
}

static int note_lack(const struct expansion *expansion, int result)
{
    if (result == -ENOENT && !expansion->lack->text[0])
        *expansion->lack = *expansion->error;
    return result == -ENOENT ? 0 : result;
}

static int add_operand(const struct expansion *expansion, const char *spelling, bool built_in)
{
    struct metric *metric = expansion->metric;
    size_t position = 0;
    while (position < metric->operand_count && strcasecmp(metric->operands[position].name, spelling) != 0)
        position++;
    EMIT(expansion, "$%zu", position);
    if (position < metric->operand_count)
        return 0;
    if (position == FORMULA_OPERANDS_MAX)
        return error_set(expansion->error, EINVAL, "a metric may have at most %d events",
                         FORMULA_OPERANDS_MAX);
    int result = event_resolve(&metric->operands[metric->operand_count++], spelling, expansion->core,
                               expansion->catalogue, expansion->error);
    /* The built-in formulas name events that only sysfs can offer. */
    return result == -EINVAL && built_in
               ? error_set(expansion->error, ENOENT, "this core has no event %s", spelling)
               : result;
}

static int add_capability(const struct expansion *expansion, const char *name)
{
    char text[32] = "";
    if (core_is_real(expansion->core))
        file_read(text, sizeof(text), PMU_FOLDER "/%s/caps/%s", expansion->core->pmu, name);
    unsigned long value = strtoul(text, NULL, 0);
    EMIT(expansion, "%lu", value);
    return value ? 0 : error_set(expansion->error, ENOENT, "this core does not count pipeline %s", name);
}

static int expand(const struct expansion *expansion, const struct catalogue_entry *entry, int depth);

static int add_name(const struct expansion *expansion, const char *name, const struct catalogue_entry *within,
                    int depth)
{
    const struct catalogue_entry *inner =
        catalogue_find(expansion->catalogue, expansion->core->model, ENTRY_METRIC, name);
    if (strcasecmp(name, "cpu_seconds") == 0) {
        EMIT(expansion, "cpu_seconds");
        return 0;
    }
    if (text_after(name, "caps."))
        return add_capability(expansion, text_after(name, "caps."));
    /* A metric may be named after its event, and must not then take that event's place in others. */
    if (!inner || inner == within || event_names_find(name, &(struct event_code){0}))
        return add_operand(expansion, name, !within->user_line);
    EMIT(expansion, "(");
    int result = expand(expansion, inner, depth + 1);
    EMIT(expansion, ")");
    return result;
}

static bool continues_name(const char *at)
{
    return isalnum((unsigned char)*at) || (*at && strchr("_.:", *at)) ||
           (*at == '-' && isalnum((unsigned char)at[1]));
}

/* " in LEAST..MOST" ends a formula. Only the outermost metric's range counts. */
static int read_range(const struct expansion *expansion, const char *text, int depth)
{
    char first[32];
    char *end;
    const char *dots = strstr(text, "..");
    text_copy(first, dots ? LESSER(sizeof(first), (size_t)(dots - text) + 1) : 1, text);
    double least = strtod(first, &end);
    bool well_formed = dots && end != first && !*text_trim(end);
    double most = well_formed ? strtod(dots + 2, &end) : 0;
    if (!well_formed || *end || !(most > least))
        return error_set(expansion->error, EINVAL, "write the range as in 0..1");
    if (!depth) {
        expansion->metric->least = least;
        expansion->metric->most = most;
    }
    return 0;
}

static int expand(const struct expansion *expansion, const struct catalogue_entry *entry, int depth)
{
    const char *at = entry->value;
    if (text_after(at, "unavailable:")) {
        EMIT(expansion, "0");
        at += strlen("unavailable:");
        return note_lack(expansion, error_set(expansion->error, ENOENT, "%s", at + strspn(at, " ")));
    }
    if (depth > DEPTH_MAX)
        return error_set(expansion->error, EINVAL, "%s is defined through itself", entry->name);
    int result = 0;
    for (size_t size; *at && result == 0; at += size) {
        char name[EVENT_NAME_BYTES + 1];
        size = 1;
        if (*at == '{' && strchr(at, '}')) {
            size = (size_t)(strchr(at, '}') - at) + 1;
            text_copy(name, LESSER(sizeof(name), size - 1), at + 1);
            result = note_lack(expansion, add_operand(expansion, text_trim(name), false));
        } else if (isalpha((unsigned char)*at) || *at == '_') {
            while (continues_name(at + size))
                size++;
            text_copy(name, LESSER(sizeof(name), size + 1), at);
            if (strcasecmp(name, "in") == 0)
                return read_range(expansion, at + size, depth);
            result = note_lack(expansion, add_name(expansion, name, entry, depth));
        } else {
            char *end;
            if (isdigit((unsigned char)*at) && strtod(at, &end) >= 0)
                size = (size_t)(end - at);
            /* A space is kept where leaving it out would join two numbers. */
            if (!isspace((unsigned char)*at) || isdigit((unsigned char)at[1]))
                EMIT(expansion, "%.*s", (int)size, *at == '$' ? "?" : at);
        }
    }
    return result;
}

static int explain_unknown(const char *name, const struct catalogue *catalogue, struct error *error)
{
    if (catalogue_find(catalogue, NULL, ENTRY_METRIC, name))
        return error_set(error, ENOENT, "it is defined only for other cores");
    if (event_names_find(name, &(struct event_code){0}))
        return error_set(error, EINVAL, "'%s' is an event; ask for it with --event", name);
    struct shortlist nearest = {.word = name};
    FOR_EACH_ENTRY (entry, catalogue)
        if (entry->kind == ENTRY_METRIC && entry->name[0] != '_')
            shortlist_offer(&nearest, entry->name);
    return error_set(error, EINVAL, "unknown metric '%s'; did you mean %s?", name, shortlist_text(&nearest));
}

static int check(const struct metric *metric, const struct error *lack, struct error *error)
{
    double ignored;
    if (strlen(metric->formula) == FORMULA_BYTES - 1)
        return error_set(error, EINVAL, "the formula is too long; split it into two metrics");
    if (!formula_evaluate(metric->formula, &(struct formula_inputs){.count = metric->operand_count},
                          &ignored))
        return error_set(error, EINVAL,
                         "the formula is malformed; it may have events, numbers, + - * / and brackets, with "
                         "braces around PMU/TERMS/");
    if (lack->text[0])
        return error_set(error, ENOENT, "%s", lack->text);
    return metric->operand_count ? 0 : error_set(error, EINVAL, "the formula has no event");
}

int metric_resolve(struct metric *metric, const char *name, const struct core *core,
                   const struct catalogue *catalogue, struct error *error)
{
    const struct catalogue_entry *entry = catalogue_find(catalogue, core->model, ENTRY_METRIC, name);
    if (!entry)
        return explain_unknown(name, catalogue, error);
    *metric = (struct metric){0};
    struct error lack = {""};
    int result = expand(&(struct expansion){metric, core, catalogue, error, &lack}, entry, 0);
    result = result < 0 ? result : check(metric, &lack, error);
    if (result == -EINVAL && entry->user_line)
        error_prefix(error, "%s:%d: %s: ", catalogue->user_path, entry->user_line, entry->name);
    return result;
}
