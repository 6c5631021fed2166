#include "agent/sources/counters/catalogue.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "agent/config/ini_text.h"
#include "agent/linux/cpus.h"
#include "agent/linux/small_file.h"
#include "agent/sources/counters/event_entry.h"
#include "common/flags.h"
#include "common/text.h"
#include "common/units.h"

EMBED_FILE(built_in_cores, "build/generated/cores.ini");

enum {
    ENTRIES_MAX = 512,
    CATALOGUE_BYTES = 128 * 1024,
    LIKENESS_MAX = 8, /* which also ends a circle */
    NAME_MAX_BYTES = 63,
};

static const char *keep(struct catalogue *catalogue, const char *text)
{
    char *copy = arena_take(&catalogue->arena, strlen(text) + 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

static const struct catalogue_entry *find_in(const struct catalogue *catalogue, const char *model,
                                             enum entry_kind kind, const char *name, bool users)
{
    FOR_EACH_ENTRY (entry, catalogue)
        if (entry->kind == kind && (entry->user_line > 0) == users && strcasecmp(entry->name, name) == 0 &&
            (!model || strcasecmp(entry->model, model) == 0))
            return entry;
    return NULL;
}

/* [MODEL], [MODEL events] or [MODEL metrics]. Without a model it is "any", and without a section, metrics. */
static int read_section(char *section, const char **model, struct error *error)
{
    static const char *const kinds[] = {"events", "metrics"};
    *model = lines_word(&section);
    const char *kind = lines_word(&section);
    if (!**model || (!*kind && (strcasecmp(*model, kinds[0]) == 0 || strcasecmp(*model, kinds[1]) == 0))) {
        kind = **model ? *model : kinds[1];
        *model = "any";
    }
    int position = *kind ? flag_choose(kind, kinds, COUNT_OF(kinds), error) : 0;
    return position < 0 || !*kind ? position : ENTRY_EVENT + position;
}

static bool has_model(const struct catalogue *catalogue, const char *model)
{
    FOR_EACH_ENTRY (entry, catalogue)
        if (strcasecmp(entry->model, model) == 0)
            return true;
    return strcasecmp(model, "any") == 0;
}

static int check_name(const struct catalogue *catalogue, const char *model, enum entry_kind kind,
                      const char *name, struct error *error)
{
    static const char *const facts[] = {
        "like", "match", "counters", "first-four", "branches", "branch_counter_nr", "branch_counter_width"};
    if (kind == ENTRY_FACT && flag_choose(name, facts, COUNT_OF(facts), error) < 0) {
        text_append(error->text, sizeof(error->text), " Metrics go under [metrics] or [%s metrics]", model);
        return -EINVAL;
    }
    const struct catalogue_entry *earlier = find_in(catalogue, model, kind, name, catalogue->reading_user);
    if (earlier)
        return error_set(error, EINVAL, "'%s' is already defined on line %d; keep one of the two", name,
                         earlier->user_line);
    if (!*name || strlen(name) > NAME_MAX_BYTES || strpbrk(name, " \t,/()*+{}"))
        return error_set(error, EINVAL,
                         "'%s' cannot be a name; use up to %d letters, digits, '-', '_' and '.'", name,
                         NAME_MAX_BYTES);
    bool known = kind == ENTRY_FACT || has_model(catalogue, model);
    return known ? 0
                 : error_set(error, EINVAL, "'%s' is no known core; describe it first, under [%s]", model,
                             model);
}

static int check_fact(const struct catalogue *catalogue, const struct ini_pair *pair, struct error *error)
{
    uint64_t count;
    struct cpus numbers; /* the same notation */
    if (strcasecmp(pair->key, "like") == 0 && catalogue->reading_user && !has_model(catalogue, pair->value))
        return error_set(error, EINVAL, "'%s' is no known core; board/cores lists them", pair->value);
    if (strcasecmp(pair->key, "match") == 0 && strchr(pair->value, ','))
        return error_set(error, EINVAL, "put spaces between the patterns, and no commas");
    if (strcasecmp(pair->key, "first-four") == 0 && cpus_parse(&numbers, pair->value, error) < 0)
        return error_set(error, EINVAL, "'%s' is not a list of decimal numbers like 3-10,72", pair->value);
    if (strcasecmp(pair->key, "counters") == 0)
        return units_parse_count(pair->value, 1, GENERAL_COUNTERS_MAX, &count, error);
    return strncasecmp(pair->key, "branch", 6) == 0 ? units_parse_count(pair->value, 0, 1024, &count, error)
                                                    : 0;
}

/* A metric's formula is checked when it is asked for, since its events depend on the core. */
static int check_value(const struct catalogue *catalogue, enum entry_kind kind, const struct ini_pair *pair,
                       struct error *error)
{
    struct event_entry defined;
    if (kind == ENTRY_EVENT)
        return event_entry_parse(&defined, pair->value, error);
    return kind == ENTRY_FACT ? check_fact(catalogue, pair, error) : 0;
}

static int take_pair(void *context, const struct ini_pair *pair, struct error *error)
{
    struct catalogue *catalogue = context;
    char section[64];
    const char *model;
    text_copy(section, sizeof(section), pair->section);
    int kind = read_section(section, &model, error);
    if (kind < 0)
        return kind;
    if (!pair->value || !*pair->value)
        return error_set(error, EINVAL, "'%s' has no value; write NAME = FORMULA", pair->key);
    if (check_name(catalogue, model, kind, pair->key, error) < 0 ||
        check_value(catalogue, kind, pair, error) < 0)
        return -EINVAL;
    struct catalogue_entry entry = {keep(catalogue, model), keep(catalogue, pair->key),
                                    keep(catalogue, pair->value), kind,
                                    catalogue->reading_user ? pair->line : 0};
    if (catalogue->count == ENTRIES_MAX || !entry.model || !entry.name || !entry.value)
        return error_set(error, EFBIG, "there is no room for more definitions; remove some");
    catalogue->entries[catalogue->count++] = entry;
    return 0;
}

int catalogue_load(struct catalogue *catalogue, const char *user_path, struct error *error)
{
    *catalogue = (struct catalogue){.user_path = user_path};
    if (arena_map(&catalogue->arena, CATALOGUE_BYTES) < 0)
        return error_set(error, ENOMEM, "no memory for the tables of cores");
    catalogue->entries = ARENA_ARRAY(&catalogue->arena, struct catalogue_entry, ENTRIES_MAX);
    int result = ini_text_read(built_in_cores, "board/cores", take_pair, catalogue, error);
    catalogue->reading_user = true;
    return result == 0 && *user_path ? ini_file_read(user_path, take_pair, catalogue, error) : result;
}

void catalogue_free(struct catalogue *catalogue)
{
    arena_unmap(&catalogue->arena);
}

/* NULL after "any". */
static const char *parent_of(const struct catalogue *catalogue, const char *model)
{
    const struct catalogue_entry *like = find_in(catalogue, model, ENTRY_FACT, "like", true);
    like = like ? like : find_in(catalogue, model, ENTRY_FACT, "like", false);
    return like ? like->value : strcasecmp(model, "any") == 0 ? NULL : "any";
}

int catalogue_distance(const struct catalogue *catalogue, const char *model, const char *other)
{
    for (int steps = 0; model && steps < LIKENESS_MAX; steps++, model = parent_of(catalogue, model))
        if (strcasecmp(model, other) == 0)
            return steps;
    return -1;
}

const struct catalogue_entry *catalogue_find(const struct catalogue *catalogue, const char *model,
                                             enum entry_kind kind, const char *name)
{
    const struct catalogue_entry *best = NULL;
    int best_rank = 0;
    FOR_EACH_ENTRY (entry, catalogue) {
        if (entry->kind != kind || strcasecmp(entry->name, name) != 0)
            continue;
        int distance = model ? catalogue_distance(catalogue, model, entry->model) : 0;
        int rank = distance + (entry->user_line ? 0 : LIKENESS_MAX);
        if (distance >= 0 && (!best || rank < best_rank)) {
            best = entry;
            best_rank = rank;
        }
    }
    return best;
}
