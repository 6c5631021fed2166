#include "collector/web/order_route.h"

/* A page of any site can have a browser post here, and a collector may be open to whoever reaches it. */
static bool is_from_another_site(const struct exchange *exchange)
{
    const char *site = exchange_header(exchange, "Sec-Fetch-Site");
    const char *origin = exchange_header(exchange, MHD_HTTP_HEADER_ORIGIN);
    const char *host = exchange_header(exchange, MHD_HTTP_HEADER_HOST);
    if (site)
        return strcmp(site, "same-origin") != 0;
    return origin &&
           (!host || !strstr(origin, "://") || strcmp(strstr(origin, "://") + strlen("://"), host) != 0);
}

bool order_route_read(struct exchange *exchange)
{
    struct error error;
    if (is_from_another_site(exchange))
        exchange_refuse(exchange, MHD_HTTP_FORBIDDEN,
                        "another site's page cannot give orders; use the collector's own");
    else if (exchange_read_parameters(exchange, order_flags, &exchange->order) &&
             order_request_check(&exchange->order, &error) < 0)
        exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, error.text);
    return !exchange->status;
}

void order_route_prepare(struct exchange *exchange, struct store *store)
{
    struct error error;
    struct unpacker unpacker = {0};
    struct buffer name = {0};
    char address[64];
    exchange_address(exchange, address);
    buffer_print(&name, "%s at %s", exchange->credential.name, address);
    store_begin_read(store);
    int result = order_request_give(&exchange->order, store, buffer_text(&name), &exchange->record,
                                    &exchange->answer, &error);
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
