#include "collector/web/order_route.h"

bool order_route_read(struct exchange *exchange)
{
    struct error error;
    if (exchange_read_parameters(exchange, order_flags, &exchange->order) &&
        order_request_check(&exchange->order, &error) < 0)
        exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, error.text);
    return !exchange->status;
}

void order_route_prepare(struct exchange *exchange, struct store *store)
{
    struct error error;
    struct unpacker unpacker = {0};
    struct buffer name = {0};
    store_begin_read(store);
    int result = order_request_give(&exchange->order, store, exchange_operator(exchange, &name),
                                    &exchange->record, &exchange->answer, &error);
    bool has_failed = store_end_read(store, &error) < 0;
    if (result == 0 && !has_failed)
        result = submission_prepare(&exchange->submission, &unpacker, exchange->record.bytes,
                                    exchange->record.size, &exchange->clock, &error);
    if (result < 0 || has_failed)
        exchange_refuse(exchange, has_failed ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_UNPROCESSABLE_CONTENT,
                        error.text);
    unpacker_free(&unpacker);
    buffer_free(&name);
}
