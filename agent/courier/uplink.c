#include "agent/courier/uplink.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "agent/linux/small_file.h"
#include "common/clock.h"
#include "common/text.h"

#define STALL_NS (20 * NS_PER_S)

enum {
    ANSWER_BYTES = 14 * 1024,
    HEAD_BYTES = 768 + ROUTE_TOKEN_BYTES,
    /* A server may quote only a part of the token. */
    TELLING_BYTES = 8,
};

void uplink_init(struct uplink *uplink, struct arena *arena, const struct route *route)
{
    *uplink = (struct uplink){.route = route, .received = arena_take(arena, ANSWER_BYTES)};
    uplink->head = arena_take(arena, HEAD_BYTES);
    connection_init(&uplink->connection, route);
    uint8_t boot_id[16] = {0};
    if (route && route->collector.host[0])
        file_boot_id(boot_id);
    text_to_hex(uplink->boot_id, boot_id, sizeof(boot_id));
}

void uplink_close(struct uplink *uplink)
{
    connection_close(&uplink->connection);
    uplink->wire_bytes = uplink->connection.wire_bytes;
    uplink->active = uplink->reused = false;
}

struct pollfd uplink_poll(const struct uplink *uplink)
{
    return uplink->active ? connection_poll(&uplink->connection) : (struct pollfd){.fd = -1};
}

const char *uplink_advice(const struct uplink *uplink, int status)
{
    if (status == 401 && uplink->route->token[0])
        return ". Put a token that it knows in --token-file, and send SIGHUP";
    if (status == 401)
        return ". Give --token-file, or --cert and --key, with a credential that it knows";
    if (status == 403)
        return ". Check that this box's credential may send as its --device";
    if (status == 400 || status == 413)
        return ". That is not the collector's verdict on this batch, so it is kept; check what stands in "
               "between";
    if (status / 100 == 3 || status == 404)
        return ". Check --collector; redirections are not followed";
    return "";
}

/* The clock is read as late as can be, since the collector takes it for the time of arrival. */
static void write_head(struct uplink *uplink, size_t body_size)
{
    const struct url *url = &uplink->route->collector;
    const char *token = uplink->route->token;
    uplink->head_size = (size_t)snprintf(
        uplink->head, HEAD_BYTES,
        "POST %s/v1/batches HTTP/1.1\r\nHost: %s\r\n" USER_AGENT_FIELD
        "Content-Type: application/octet-stream\r\nContent-Length: %zu\r\n%s%s%s"
        "Perfmote-Clock: %s %" PRId64 " %" PRId64 "\r\n\r\n",
        url->prefix, url->authority, body_size, *token ? "Authorization: Bearer " : "", token,
        *token ? "\r\n" : "", uplink->boot_id, clock_ns(CLOCK_BOOTTIME), clock_ns(CLOCK_REALTIME));
}

static void renew_deadline(struct uplink *uplink)
{
    uplink->deadline_ns = monotonic_ns() + STALL_NS;
    uplink->unsent = connection_unsent_bytes(&uplink->connection);
}

/* Over a slow link, a batch can take longer to leave the kernel than an answer may take to come. */
static bool has_stalled(struct uplink *uplink)
{
    if (monotonic_ns() < uplink->deadline_ns)
        return false;
    int before = uplink->unsent;
    renew_deadline(uplink);
    return !uplink->unsent || uplink->unsent >= before;
}

static int send_more(struct uplink *uplink, const uint8_t *batch, size_t size, struct error *error)
{
    size_t before = uplink->sent;
    ssize_t result = 0;
    while (result >= 0 && uplink->sent < uplink->head_size + size) {
        bool in_head = uplink->sent < uplink->head_size;
        const void *rest =
            in_head ? (const void *)(uplink->head + uplink->sent) : batch + uplink->sent - uplink->head_size;
        result = connection_send(&uplink->connection, rest,
                                 uplink->head_size + (in_head ? 0 : size) - uplink->sent, in_head ? size : 0,
                                 error);
        uplink->sent += (size_t)GREATER(result, 0);
    }
    if (uplink->sent != before)
        renew_deadline(uplink);
    return (int)LESSER(result, 0);
}

/* Reads until there is no more, since what TLS has buffered would wake no one. */
static int receive_more(struct uplink *uplink, struct error *error)
{
    while (uplink->received_size < ANSWER_BYTES) {
        ssize_t size = connection_receive(&uplink->connection, uplink->received + uplink->received_size,
                                          ANSWER_BYTES - uplink->received_size, error);
        if (size < 0)
            return (int)size;
        uplink->received_size += (size_t)size;
    }
    return -EMSGSIZE;
}

/* Returns 0 for a whole answer. A server may answer, and close, before it has read the whole request. */
static int exchange(struct uplink *uplink, const uint8_t *batch, size_t size, struct http_answer *answer,
                    struct error *error)
{
    if (!uplink->head_size) {
        write_head(uplink, size);
        uplink->deadline_ns = monotonic_ns() + STALL_NS;
    }
    int sending = send_more(uplink, batch, size, error);
    int result = receive_more(uplink, error);
    if (result == -EAGAIN && sending < 0)
        result = sending;
    if (uplink->received_size) {
        enum http_progress progress =
            http_answer_parse(answer, uplink->received, uplink->received_size, result != -EAGAIN);
        if (progress != HTTP_INCOMPLETE)
            return progress == HTTP_COMPLETE ? 0 : error_set(error, EPROTO, "its answer is not HTTP");
    }
    if (result == -EAGAIN && has_stalled(uplink))
        return error_set(error, ETIMEDOUT, "%s", strerror(ETIMEDOUT));
    return result;
}

static void mask_token(const char *token, uint8_t *text, size_t size)
{
    size_t token_size = strlen(token);
    size_t least = LESSER(token_size, TELLING_BYTES);
    for (size_t at = 0; least && at + least <= size; at++) {
        size_t run = least;
        while (at + run <= size && memmem(token, token_size, text + at, run))
            run++;
        if (run > least)
            memset(text + at, '*', run - 1);
    }
}

/* Cuts a web page down to its title. Returns whether it was one. */
static bool take_title(struct http_answer *answer)
{
    if (!answer->body_size || answer->body[0] != '<')
        return false;
    const uint8_t *end = answer->body + answer->body_size;
    const uint8_t *title = memmem(answer->body, answer->body_size, "<title>", strlen("<title>"));
    answer->body = title ? title + strlen("<title>") : end;
    const uint8_t *tag = memchr(answer->body, '<', (size_t)(end - answer->body));
    answer->body_size = (size_t)((tag ? tag : end) - answer->body);
    return true;
}

/* A front end's 400 is often about the connection: nginx answers so to a missing
 * or bad client certificate, and to plain HTTP on a TLS port. */
static int screen_refusal(const struct uplink *uplink, struct http_answer *answer, struct error *error)
{
    bool is_page = take_title(answer);
    answer->body_size = LESSER(answer->body_size, 512);
    mask_token(uplink->route->token, (uint8_t *)answer->body, answer->body_size);
    if (answer->status != 400 ||
        !(is_page || memmem(answer->body, answer->body_size, "HTTPS", strlen("HTTPS"))))
        return 0;
    return error_set(error, EACCES, "a server in front of the collector answered \"%.*s\". Check %s",
                     (int)LESSER(answer->body_size, 100), (const char *)answer->body,
                     uplink->route->collector.secure ? "--cert and --key"
                                                     : "whether the URL should start with https://");
}

static int attempt(struct uplink *uplink, const uint8_t *batch, size_t size, struct http_answer *answer,
                   struct error *error)
{
    if (!uplink->active)
        uplink->head_size = uplink->sent = uplink->received_size = 0;
    uplink->active = true;
    int result = connection_open(&uplink->connection, uplink->received, ANSWER_BYTES, error);
    if (result == 0)
        result = exchange(uplink, batch, size, answer, error);
    else
        uplink->deadline_ns = uplink->connection.deadline_ns;
    uplink->wire_bytes = uplink->connection.wire_bytes;
    if (result < 0 || answer->status / 100 == 2)
        return result;
    http_answer_resolve_wait(answer, clock_ns(CLOCK_REALTIME) / NS_PER_S);
    return screen_refusal(uplink, answer, error);
}

enum uplink_progress uplink_post(struct uplink *uplink, const uint8_t *batch, size_t size,
                                 struct http_answer *answer, struct error *error)
{
    int result = attempt(uplink, batch, size, answer, error);
    /* A kept connection may have been closed long ago. */
    if (result < 0 && result != -EAGAIN && uplink->reused && !uplink->received_size) {
        uplink_close(uplink);
        result = attempt(uplink, batch, size, answer, error);
    }
    if (result == -EAGAIN)
        return UPLINK_WAITING;
    uplink->active = false;
    uplink->reused = true;
    if (result < 0 || !answer->keep_alive || uplink->sent < uplink->head_size + size)
        uplink_close(uplink);
    if (result == 0)
        return UPLINK_ANSWERED;
    const char *proxy = uplink->route->proxy.url.authority;
    error_prefix(error, "%s%s%s: ", uplink->route->collector.authority, *proxy ? " through the proxy " : "",
                 proxy);
    return UPLINK_FAILED;
}
