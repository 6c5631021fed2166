#include "agent/cli/config_file.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "agent/cli/text_file.h"
#include "common/text.h"

enum {
    VALUE_BYTES = 1024
};

struct reading {
    struct flag_set *applied;
    struct flag_set *set_aside;
    uint64_t outranked;
    char *rest;
    int line;
    int first_lines[64]; /* where each key was set */
    int result;
    struct error *error;
};

/* inih's source of lines. A comment may be of any length. */
static char *next_line(char *buffer, int capacity, void *context)
{
    struct reading *reading = context;
    if (!reading->rest)
        return NULL;
    const char *line = text_trim(strsep(&reading->rest, "\n"));
    reading->line++;
    if (*line == '#' || *line == ';')
        line = "";
    if (text_copy(buffer, LESSER((size_t)capacity, VALUE_BYTES), line))
        return buffer;
    reading->result = error_set(reading->error, EINVAL, "the line is longer than %d bytes", VALUE_BYTES - 1);
    return NULL;
}

static void cut_comment(char *text)
{
    for (char *at = text; *at; at++) {
        if ((*at == '#' || *at == ';') && (at == text || isspace((unsigned char)at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

/* Takes off a trailing comment and the quotes around a value. NULL if the quotes are not closed. */
static char *bare_value(char *value)
{
    if (*value != '"' && *value != '\'') {
        cut_comment(value);
        return text_trim(value);
    }
    char *close = strchr(value + 1, *value);
    if (!close)
        return NULL;
    *close = '\0';
    cut_comment(close + 1);
    return *text_trim(close + 1) ? NULL : value + 1;
}

/* Memory, MEMORY, --memory, state_dir and "state dir" are all spellings of a flag's name. */
static void normalise_key(char *key, size_t capacity, const char *name)
{
    text_copy(key, capacity, name + strspn(name, "-"));
    for (char *at = key; *at; at++)
        *at = (char)(*at == '_' || *at == ' ' ? '-' : tolower((unsigned char)*at));
}

static int apply(struct reading *reading, const char *name, const char *value)
{
    struct error *error = reading->error;
    char key[64];
    const char *nearest = "";
    normalise_key(key, sizeof(key), name);
    const struct flag *flag = flags_find(reading->applied, 1, key, &nearest);
    if (!flag && !value && strpbrk(name, " \t"))
        return error_set(error, EINVAL, "'%s' has no '='; write KEY = VALUE, or start a comment with #",
                         name);
    if (!flag)
        return error_set(error, EINVAL, "unknown key '%s'; did you mean '%s'?", name, nearest);
    if (strcmp(key, "config") == 0)
        return error_set(error, EINVAL, "a config file cannot name another; remove this line");
    if (!value && flag->value)
        return error_set(error, EINVAL, "'%s' has no value; write %s = %s", name, flag->name, flag->value);
    int *first_line = &reading->first_lines[flag - reading->applied->flags];
    if (*first_line && !flag->repeats)
        return error_set(error, EINVAL, "'%s' is already set on line %d; keep one of the two", name,
                         *first_line);
    *first_line = reading->line;

    bool outranked = reading->outranked & flags_bit(reading->applied, key);
    int result =
        flags_apply(outranked ? reading->set_aside : reading->applied, flag, value ? value : "yes", error);
    if (result < 0)
        error_prefix(error, "%s: ", flag->name);
    return result;
}

/* Sections only group keys, except that under [labels] each line is a label. */
static int take_pair(void *context, const char *section, const char *name, const char *raw)
{
    struct reading *reading = context;
    char text[VALUE_BYTES];
    char heading[64];
    char label[2 * VALUE_BYTES];
    text_copy(text, sizeof(text), raw ? raw : "");
    text_copy(heading, sizeof(heading), section);
    const char *value = bare_value(text);
    if (!value) {
        reading->result =
            error_set(reading->error, EINVAL, "the quotes of '%s' do not enclose the whole value", name);
    } else if (strcasecmp(text_trim(heading), "labels") == 0) {
        snprintf(label, sizeof(label), "%s%s%s", name, raw ? "=" : "", value);
        reading->result = apply(reading, "label", label);
    } else {
        reading->result = apply(reading, name, raw ? value : NULL);
    }
    return reading->result == 0;
}

int config_file_read(const char *path, struct flag_set *applied, struct flag_set *set_aside,
                     uint64_t outranked, struct error *error)
{
    struct arena arena;
    struct reading reading = {
        .applied = applied, .set_aside = set_aside, .outranked = outranked, .error = error};
    int result = text_file_load(path, &arena, &reading.rest, error);
    if (result == 0) {
        bool understood = ini_parse_stream(next_line, &reading, take_pair, &reading) == 0;
        result = reading.result;
        if (result == 0 && !understood)
            result = error_set(error, EINVAL, "this is neither KEY = VALUE, a [section] nor a comment");
        if (result < 0)
            error_prefix(error, "%s:%d: ", path, reading.line);
    }
    arena_unmap(&arena);
    return result;
}
