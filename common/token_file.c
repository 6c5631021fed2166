#include "common/token_file.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"
#include "common/text_file.h"

static char *strip_line(char *line)
{
    for (char *at = line; (at = strchr(at, '#')); at++)
        if (at == line || at[-1] == ' ' || at[-1] == '\t')
            *at = '\0';
    line = text_trim(line);
    size_t size = strlen(line);
    if (size >= 2 && (*line == '"' || *line == '\'') && line[size - 1] == *line) {
        line[size - 1] = '\0';
        line++;
    }
    return text_trim(strncasecmp(line, "Bearer ", 7) == 0 ? line + 7 : line);
}

static const char *fault_of(const char *word)
{
    for (; *word; word++) {
        if (*word == ' ' || *word == '\t')
            return "has more than one word; write the token alone";
        if (*word < ' ' || *word > '~')
            return "has a character that is not printable ASCII; copy the token again";
    }
    return NULL;
}

static int find_token(const char *path, char *text, char *token, size_t capacity, struct error *error)
{
    *token = '\0';
    for (int number = 1; text; number++) {
        const char *word = strip_line(strsep(&text, "\n"));
        if (!*word)
            continue;
        const char *fault = *token ? "holds a second token; keep one, on one line" : fault_of(word);
        if (fault)
            return error_set(error, EINVAL, "%s:%d: this line %s", path, number, fault);
        if (!text_copy(token, capacity, word))
            return error_set(error, EINVAL, "%s:%d: the token is longer than %zu bytes", path, number,
                             capacity - 1);
    }
    return *token ? 0 : error_set(error, EINVAL, "%s holds no token; write it there on one line", path);
}

int token_file_read(const char *path, char *token, size_t capacity, struct error *error)
{
    struct arena arena;
    char *text;
    int result = text_file_load(path, &arena, &text, error);
    if (result == 0)
        result = find_token(path, text, token, capacity, error);
    arena_unmap(&arena);
    return result;
}
