#include "agent/config/ini_text.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <string.h>

#include "common/text.h"
#include "common/text_file.h"

struct reading {
    const char *rest;
    ini_visitor *visit;
    void *context;
    int line;
    int result;
    struct error *error;
};

/* inih's source of lines. A comment may be of any length. */
static char *next_line(char *buffer, int capacity, void *context)
{
    struct reading *reading = context;
    if (!*reading->rest)
        return NULL;
    const char *line = reading->rest + strspn(reading->rest, " \t");
    size_t size = strcspn(line, "\n");
    reading->rest = line + size + (line[size] == '\n');
    reading->line++;
    size = *line == '#' || *line == ';' ? 0 : size;
    if (size >= LESSER((size_t)capacity - 2, INI_LINE_BYTES)) {
        reading->result =
            error_set(reading->error, EINVAL, "the line is longer than %d bytes", INI_LINE_BYTES - 1);
        return NULL;
    }
    *(char *)mempcpy(buffer, line, size) = '\0';
    return buffer;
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

static bool is_utf8(const char *text)
{
    size_t length = 1;
    for (size_t left = strlen(text); left && length; text += length, left -= length)
        length = text_utf8_length((const uint8_t *)text, left);
    return length;
}

static int take_pair(void *context, const char *section, const char *key, const char *raw)
{
    struct reading *reading = context;
    char text[INI_LINE_BYTES];
    char heading[64];
    text_copy(text, sizeof(text), raw ? raw : "");
    text_copy(heading, sizeof(heading), section);
    const char *value = bare_value(text);
    if (!is_utf8(key) || (value && !is_utf8(value))) {
        reading->result = error_set(reading->error, EINVAL, "this line is not UTF-8; save the file as UTF-8");
        return false;
    }
    struct ini_pair pair = {text_trim(heading), key, raw ? value : NULL, reading->line};
    reading->result =
        value ? reading->visit(reading->context, &pair, reading->error)
              : error_set(reading->error, EINVAL, "the quotes of '%s' do not enclose the whole value", key);
    return reading->result == 0;
}

int ini_text_read(const char *text, const char *name, ini_visitor *visit, void *context, struct error *error)
{
    struct reading reading = {.rest = text, .visit = visit, .context = context, .error = error};
    if (ini_parse_stream(next_line, &reading, take_pair, &reading) != 0 && reading.result == 0)
        reading.result = error_set(error, EINVAL, "this is neither KEY = VALUE, a [section] nor a comment");
    if (reading.result < 0)
        error_prefix(error, "%s:%d: ", name, reading.line);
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
