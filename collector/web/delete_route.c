#include "collector/web/delete_route.h"

#include <errno.h>

bool delete_route_read(struct exchange *exchange)
{
    struct error error;
    if (exchange_read_parameters(exchange, deletion_flags, &exchange->deletion) &&
        deletion_check(&exchange->deletion, &error) < 0)
        exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, error.text);
    return !exchange->status;
}

void delete_route_answer(struct exchange *exchange, const struct store_place *place)
{
    struct error error;
    struct buffer name = {0};
    int result = deletion_run(&exchange->deletion, place, exchange_operator(exchange, &name),
                              &exchange->answer, &error);
    exchange->status = MHD_HTTP_OK;
    exchange->content_type = "application/x-ndjson";
    if (result < 0)
        exchange_refuse(exchange,
                        result == -ENOENT ? MHD_HTTP_UNPROCESSABLE_CONTENT : MHD_HTTP_INTERNAL_SERVER_ERROR,
                        error.text);
    buffer_free(&name);
}
