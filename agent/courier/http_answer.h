/* Reads an HTTP/1.x response from the bytes that have come so far. */
#pragma once

#include "common/base.h"

struct http_answer {
    int status;
    bool keep_alive;
    uint32_t retry_after_s; /* 0 if the server gave none */
    int64_t retry_date_s;   /* a Retry-After that is a date; this and the next are Unix times, or 0 */
    int64_t date_s;
    bool is_verdict; /* a collector says that it will never take the batch with this checksum */
    uint32_t refused_checksum;
    const uint8_t *body;
    size_t body_size;
};

enum http_progress {
    HTTP_INCOMPLETE,
    HTTP_COMPLETE,
    HTTP_MALFORMED,
};

/* `ended` says that no more will come; a body that is cut short then counts as far as it goes. A complete
 * chunked body is joined in place. */
enum http_progress http_answer_parse(struct http_answer *answer, uint8_t *bytes, size_t size, bool ended);

/* Turns a Retry-After that is a date into retry_after_s. `clock_s` is the box's time, which may be wrong. */
void http_answer_resolve_wait(struct http_answer *answer, int64_t clock_s);

/* Reads no further than the head, as the answer to CONNECT has no body when it succeeds. */
enum http_progress http_answer_status(int *status, const uint8_t *bytes, size_t size);
