#include "collector/web/exchange.h"

#include <stdlib.h>

void exchange_refuse(struct exchange *exchange, unsigned status, const char *text)
{
    exchange->status = status;
    exchange->content_type = NULL;
    exchange->answer.size = 0;
    buffer_escape(&exchange->answer, text, strlen(text), "");
    buffer_append(&exchange->answer, "\n", 1);
}

enum MHD_Result exchange_send(struct exchange *exchange)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(exchange->answer.size, exchange->answer.bytes, MHD_RESPMEM_MUST_FREE);
    if (!response)
        return MHD_NO;
    exchange->answer = (struct buffer){0};
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            exchange->content_type ? exchange->content_type : "text/plain; charset=utf-8");
    if (!exchange->submission.batches.size) /* a box on a metered link has no use for it */
        MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (exchange->status == MHD_HTTP_SERVICE_UNAVAILABLE || exchange->status == MHD_HTTP_TOO_MANY_REQUESTS)
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "2");
    enum MHD_Result result = MHD_queue_response(exchange->connection, exchange->status, response);
    MHD_destroy_response(response);
    return result;
}

void exchange_free(struct exchange *exchange)
{
    submission_free(&exchange->submission);
    request_free(&exchange->request);
    buffer_free(&exchange->body);
    buffer_free(&exchange->answer);
    free(exchange);
}
