#include "agent/cli/config_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "agent/config/ini_text.h"
#include "common/text.h"

#define OWN_FOLDER "{dir}/"

struct reading {
    const char *path;
    struct flag_set *applied;
    struct flag_set *set_aside;
    uint64_t outranked;
    int first_lines[64]; /* where each key was set */
};

void config_file_key(char *key, size_t capacity, const char *spelling)
{
    text_copy(key, capacity, spelling + strspn(spelling, "-"));
    for (char *at = key; *at; at++)
        *at = (char)(*at == '_' || *at == ' ' ? '-' : tolower((unsigned char)*at));
}

static int apply(struct reading *reading, const char *name, const char *value, int line, struct error *error)
{
    char key[64];
    const char *nearest = "";
    config_file_key(key, sizeof(key), name);
    const struct flag *flag = flags_find(reading->applied, 1, key, &nearest);
    if (!flag && !value && strpbrk(name, " \t"))
        return error_set(error, EINVAL, "'%s' has no '='; write KEY = VALUE, or start a comment with #",
                         name);
    if (!flag)
        return error_set(error, EINVAL, "unknown key '%s'%s `perfmote run --help` lists the keys", name,
                         text_hint("'", nearest, "'").text);
    if (strcmp(key, "config") == 0)
        return error_set(error, EINVAL, "a config file cannot name another; remove this line");
    if (!value && flag->value)
        return error_set(error, EINVAL, "'%s' has no value; write %s = %s", name, flag->name, flag->value);
    int *first_line = &reading->first_lines[flag - reading->applied->flags];
    if (*first_line && !flag->repeats)
        return error_set(error, EINVAL, "'%s' is already set on line %d; keep one of the two", name,
                         *first_line);
    *first_line = line;

    char path[2 * INI_VALUE_BYTES];
    const char *slash = strrchr(reading->path, '/');
    if (value && text_after(value, OWN_FOLDER)) {
        snprintf(path, sizeof(path), "%.*s%s", slash ? (int)(slash + 1 - reading->path) : 0, reading->path,
                 text_after(value, OWN_FOLDER));
        value = path;
    }
    bool outranked = reading->outranked & flags_bit(reading->applied, key);
    int result =
        flags_apply(outranked ? reading->set_aside : reading->applied, flag, value ? value : "yes", error);
    if (result < 0)
        error_prefix(error, "%s: ", flag->name);
    return result;
}

/* Sections only group keys, except that under [labels] each line is a label. */
static int take_pair(void *reading, const struct ini_pair *pair, struct error *error)
{
    if (strcasecmp(pair->section, "labels") != 0)
        return apply(reading, pair->key, pair->value, pair->line, error);
    char key[64];
    config_file_key(key, sizeof(key), pair->key);
    if (flags_bit(((struct reading *)reading)->applied, key))
        return error_set(
            error, EINVAL,
            "'%s' is a setting, but stands under [labels]. Move it above that line; for a label of "
            "this name, write label = %s=VALUE there",
            pair->key, pair->key);
    char label[INI_VALUE_BYTES + 1];
    snprintf(label, sizeof(label), "%s%s%s", pair->key, pair->value ? "=" : "",
             pair->value ? pair->value : "");
    for (char *at = label; *at && *at != '='; at++)
        *at = (char)tolower((unsigned char)*at);
    return apply(reading, "label", label, pair->line, error);
}

int config_file_read(const char *path, struct flag_set *applied, struct flag_set *set_aside,
                     uint64_t outranked, struct error *error)
{
    return ini_file_read(path, take_pair, &(struct reading){path, applied, set_aside, outranked, {0}}, error);
}
