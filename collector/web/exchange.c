#include "collector/web/exchange.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include "collector/web/page_route.h"
#include "common/text.h"

enum {
    RETRY_AFTER_S = 2
};

void exchange_refuse(struct exchange *exchange, unsigned status, const char *text)
{
    exchange->status = status;
    exchange->content_type = NULL;
    exchange->answer.size = 0;
    buffer_escape(&exchange->answer, text, strlen(text), "");
    buffer_append(&exchange->answer, "\n", 1);
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

uint64_t exchange_stated_bytes(const struct exchange *exchange)
{
    const char *length = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return length ? strtoull(length, NULL, 10) : 0;
}

enum MHD_Result exchange_send(struct exchange *exchange)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(exchange->answer.size, exchange->answer.bytes, MHD_RESPMEM_MUST_FREE);
    if (!response)
        return MHD_NO;
    exchange->answer = (struct buffer){0};
    if (exchange->note.size)
        MHD_add_response_header(response, "Perfmote-Note", buffer_text(&exchange->note));
    if (*exchange->refused)
        MHD_add_response_header(response, "Perfmote-Refused", exchange->refused);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            exchange->content_type ? exchange->content_type : "text/plain; charset=utf-8");
    if (!exchange->submission.batches.size) /* a box on a metered link has no use for it */
        MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (exchange->status == MHD_HTTP_SERVICE_UNAVAILABLE || exchange->status == MHD_HTTP_TOO_MANY_REQUESTS) {
        char seconds[16];
        snprintf(seconds, sizeof(seconds), "%u",
                 exchange->retry_after_s ? exchange->retry_after_s : RETRY_AFTER_S);
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, seconds);
    }
    if (exchange->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer realm=\"perfmote\"");
    if (exchange->route == ROUTE_PAGE)
        page_route_add_headers(response);
    if (exchange->route == ROUTE_QUERY && exchange->request.format >= FORMAT_HTML &&
        exchange->status == MHD_HTTP_OK)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_SECURITY_POLICY, "sandbox allow-scripts");
    if (exchange->closes)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    enum MHD_Result result = MHD_queue_response(exchange->connection, exchange->status, response);
    MHD_destroy_response(response);
    return result;
}

void exchange_free(struct exchange *exchange)
{
    if (exchange->room)
        answer_room_give_back(exchange->room, exchange->room_bytes);
    submission_free(&exchange->submission);
    buffer_free(&exchange->record);
    json_decref(exchange->order.labels);
    json_decref(exchange->deletion.labels);
    request_free(&exchange->request);
    buffer_free(&exchange->body);
    buffer_free(&exchange->answer);
    buffer_free(&exchange->note);
    free(exchange);
}

struct reading {
    struct exchange *exchange;
    struct flag_set set;
};

static enum MHD_Result take_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                      const char *value)
{
    (void)kind;
    struct exchange *exchange = ((struct reading *)context)->exchange;
    struct flag_set set = ((struct reading *)context)->set;
    struct error error;
    const char *nearest = "";
    const struct flag *flag = flags_find(&set, 1, name, &nearest);
    if (!*name)
        return MHD_YES;
    if (!flag) {
        error_write(&error, "unknown parameter '%s'%s", name, text_hint("'", nearest, "'").text);
    } else if (flags_apply(&set, flag, value && *value ? value : flag->value ? "" : "yes", &error) < 0) {
        error_prefix(&error, "%s: ", name);
    } else {
        return MHD_YES;
    }
    exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, error.text);
    return MHD_NO;
}

bool exchange_read_parameters(struct exchange *exchange, const struct flag *flags, void *target)
{
    MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, take_parameter,
                              &(struct reading){exchange, {.flags = flags, .target = target}});
    return !exchange->status;
}

void exchange_address(const struct exchange *exchange, char address[64])
{
    memcpy(address, "?", 2);
    getnameinfo(
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr,
        sizeof(struct sockaddr_in6), address, 64, NULL, 0, NI_NUMERICHOST);
}

const char *exchange_operator(const struct exchange *exchange, struct buffer *name)
{
    char address[64];
    exchange_address(exchange, address);
    buffer_print(name, "%s at %s", exchange->credential.name, address);
    return buffer_text(name);
}
