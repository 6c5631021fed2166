#include "agent/courier/http_answer.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "common/cursor.h"
#include "common/text.h"

enum {
    LINE_BYTES = 128, /* the rest of a longer line is of no interest */
    /* A date further ahead of the box's clock than this more likely shows that the clock is wrong. */
    PLAUSIBLE_WAIT_S = 3600,
};

struct framing {
    bool chunked;
    size_t length; /* SIZE_MAX if the body runs until the connection closes */
};

static char *take_line(struct cursor *cursor, char line[LINE_BYTES])
{
    const uint8_t *newline = cursor->left ? memchr(cursor->at, '\n', cursor->left) : NULL;
    if (!newline)
        return NULL;
    size_t size = (size_t)(newline - cursor->at);
    *(char *)mempcpy(line, cursor_take(cursor, size + 1), LESSER(size, LINE_BYTES - 1)) = '\0';
    return text_trim(line);
}

/* In any of the three forms of RFC 9110, or 0. */
static int64_t read_date(const char *text)
{
    static const char *const forms[] = {"%a, %d %b %Y %T GMT", "%a, %d-%b-%y %T GMT", "%a %b %d %T %Y"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct tm date = {0};
        const char *rest = strptime(text, forms[i], &date);
        if (rest && !*rest)
            return timegm(&date);
    }
    return 0;
}

static void read_field(struct http_answer *answer, struct framing *framing, char *line)
{
    const char *name = strsep(&line, ":");
    const char *value = line ? text_trim(line) : "";
    if (strcasecmp(name, "Content-Length") == 0)
        framing->length = strtoul(value, NULL, 10);
    else if (strcasecmp(name, "Transfer-Encoding") == 0)
        framing->chunked = strcasestr(value, "chunked");
    else if (strcasecmp(name, "Connection") == 0 && strcasestr(value, "close"))
        answer->keep_alive = false;
    else if (strcasecmp(name, "Retry-After") == 0 && isdigit((unsigned char)*value))
        answer->retry_after_s = (uint32_t)LESSER(strtoul(value, NULL, 10), UINT32_MAX);
    else if (strcasecmp(name, "Retry-After") == 0)
        answer->retry_date_s = read_date(value);
    else if (strcasecmp(name, "Date") == 0)
        answer->date_s = read_date(value);
    if (strcasecmp(name, "Perfmote-Refused") == 0 && isxdigit((unsigned char)*value)) {
        answer->is_verdict = true;
        answer->refused_checksum = (uint32_t)strtoul(value, NULL, 16);
    }
}

/* The wait is measured on the server's own clock, if the answer says what that reads. */
void http_answer_resolve_wait(struct http_answer *answer, int64_t clock_s)
{
    int64_t wait_s = answer->retry_date_s - (answer->date_s ? answer->date_s : clock_s);
    if (answer->retry_date_s && wait_s > 0 && (answer->date_s || wait_s <= PLAUSIBLE_WAIT_S))
        answer->retry_after_s = (uint32_t)LESSER(wait_s, UINT32_MAX);
}

static enum http_progress read_head(struct http_answer *answer, struct framing *framing,
                                    struct cursor *cursor)
{
    char buffer[LINE_BYTES];
    if (cursor->left && memcmp(cursor->at, "HTTP/1.", LESSER(cursor->left, 7)) != 0)
        return HTTP_MALFORMED;
    char *line = take_line(cursor, buffer);
    if (!line)
        return HTTP_INCOMPLETE;
    if (strlen(line) < 12 || line[8] != ' ' || strspn(line + 9, "0123456789") != 3)
        return HTTP_MALFORMED;
    *answer = (struct http_answer){.status = (int)strtol(line + 9, NULL, 10), .keep_alive = line[7] == '1'};
    *framing = (struct framing){.length = answer->status == 204 || answer->status == 304 ? 0 : SIZE_MAX};
    while ((line = take_line(cursor, buffer)) && *line)
        read_field(answer, framing, line);
    return line ? HTTP_COMPLETE : HTTP_INCOMPLETE;
}

static enum http_progress read_final_head(struct http_answer *answer, struct framing *framing,
                                          struct cursor *cursor)
{
    enum http_progress progress;
    do
        progress = read_head(answer, framing, cursor);
    while (progress == HTTP_COMPLETE && answer->status < 200);
    return progress;
}

enum http_progress http_answer_status(int *status, const uint8_t *bytes, size_t size)
{
    struct cursor cursor = cursor_over(bytes, size);
    struct http_answer answer = {0};
    struct framing framing;
    enum http_progress progress = read_final_head(&answer, &framing, &cursor);
    *status = answer.status;
    return progress;
}

/* Returns whether the last chunk is there. With a target, it also joins the chunks' bytes there. */
static bool read_chunks(struct cursor cursor, uint8_t *target, size_t *size)
{
    char buffer[LINE_BYTES];
    *size = 0;
    for (const char *line; (line = take_line(&cursor, buffer));) {
        size_t length = strtoul(line, NULL, 16);
        if (!length) {
            while ((line = take_line(&cursor, buffer)) && *line) /* trailers */
                continue;
            return line;
        }
        length = LESSER(length, cursor.left);
        const uint8_t *chunk = cursor_take(&cursor, length);
        if (target)
            memmove(target + *size, chunk, length);
        *size += length;
        if (!take_line(&cursor, buffer))
            break;
    }
    return false;
}

enum http_progress http_answer_parse(struct http_answer *answer, uint8_t *bytes, size_t size, bool ended)
{
    struct cursor cursor = cursor_over(bytes, size);
    struct framing framing;
    enum http_progress progress = read_final_head(answer, &framing, &cursor);
    if (progress != HTTP_COMPLETE)
        return ended ? HTTP_MALFORMED : progress;

    uint8_t *body = bytes + size - cursor.left;
    bool whole =
        framing.chunked ? read_chunks(cursor, NULL, &answer->body_size) : cursor.left >= framing.length;
    if (!whole && !ended)
        return HTTP_INCOMPLETE;
    answer->body = body;
    answer->body_size = LESSER(cursor.left, framing.length);
    if (framing.chunked)
        read_chunks(cursor, body, &answer->body_size);
    answer->keep_alive &= !ended;
    return HTTP_COMPLETE;
}
