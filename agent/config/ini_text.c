#include "agent/config/ini_text.h"

#include <ctype.h>
#include <errno.h>
#define INI_HANDLER_LINENO 1 /* as cross/sysroot.mk builds it */
#include <ini.h>
#include <string.h>

#include "common/text.h"
#include "common/text_file.h"

struct reading {
    ini_visitor *visit;
    void *context;
    int result;
    struct error *error;
};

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

static bool is_utf8(const char *text)
{
    size_t length = 1;
    for (size_t left = strlen(text); left && length; text += length, left -= length)
        length = text_utf8_length((const uint8_t *)text, left);
    return length;
}

static int visit_pair(const struct reading *reading, struct ini_pair pair)
{
    char text[INI_VALUE_BYTES];
    if (!text_copy(text, sizeof(text), pair.value ? pair.value : ""))
        return error_set(reading->error, EINVAL, "the line is longer than %d bytes", INI_VALUE_BYTES - 1);
    const char *value = bare_value(text);
    if (!is_utf8(pair.key) || (value && !is_utf8(value)))
        return error_set(reading->error, EINVAL, "this line is not UTF-8; save the file as UTF-8");
    if (!value)
        return error_set(reading->error, EINVAL, "the quotes of '%s' do not enclose the whole value",
                         pair.key);
    pair.value = pair.value ? value : NULL;
    return reading->visit(reading->context, &pair, reading->error);
}

static int take_pair(void *context, const char *section, const char *key, const char *value, int line)
{
    struct reading *reading = context;
    char heading[64];
    text_copy(heading, sizeof(heading), section);
    reading->result = visit_pair(reading, (struct ini_pair){text_trim(heading), key, value, line});
    return reading->result == 0;
}

int ini_text_read(const char *text, const char *name, ini_visitor *visit, void *context, struct error *error)
{
    struct reading reading = {.visit = visit, .context = context, .error = error};
    int line = ini_parse_string(text, take_pair, &reading);
    if (line && reading.result == 0)
        reading.result = error_set(error, EINVAL, "this is neither KEY = VALUE, a [section] nor a comment");
    if (line)
        error_prefix(error, "%s:%d: ", name, line);
    return reading.result;
}

int ini_file_read(const char *path, ini_visitor *visit, void *context, struct error *error)
{
    struct arena arena;
    char *text;
    int result = text_file_load(path, &arena, &text, error);
    if (result == 0)
        result = ini_text_read(text, path, visit, context, error);
    arena_unmap(&arena);
    return result;
}
