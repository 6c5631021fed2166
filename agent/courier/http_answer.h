/* Reads an HTTP/1.x response from the bytes that have come so far. */
#pragma once

#include "common/base.h"

struct http_answer {
    int status;
    bool keep_alive;
    uint32_t retry_after_s; /* 0 if the server gave none */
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

/* Reads no further than the head, as the answer to CONNECT has no body when it succeeds. */
enum http_progress http_answer_status(int *status, const uint8_t *bytes, size_t size);
