#include "collector/web/batches_route.h"

#include <errno.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"

/* Of all requests' bodies together. Half is kept for small ones, so that slow uploads cannot shut agents out.
 */
#define HELD_BYTES_MAX (128 * MIB)
#define SMALL_BODY_BYTES (128 * KIB)
#define TOO_LARGE "the request is too large: the limit is 16M. Send fewer batches at a time, or use `import`"

enum {
    WAITING_MAX = 4096
};

static void write_group(struct batches_route *route, struct exchange *group)
{
    struct error error;
    int result = store_begin_write(route->store, &error);
    for (struct exchange *exchange = group; exchange && result == 0; exchange = exchange->next) {
        result = submission_store(&exchange->submission, route->store, &error);
        if (result == -EEXIST) {
            exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, error.text);
            result = 0;
        }
    }
    result = store_end_write(route->store, result, &error);
    if (result < 0)
        log_error("cannot store batches, so boxes are told to keep them: %s", error.text);

    store_begin_read(route->store);
    for (struct exchange *exchange = group; exchange; exchange = exchange->next) {
        if (result < 0) {
            exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, error.text);
        } else if (!exchange->status) {
            exchange->status = MHD_HTTP_OK;
            exchange->content_type = "application/x-protobuf";
            table_requests_acknowledge(&route->requests, route->store, &exchange->submission, monotonic_ns(),
                                       &exchange->answer);
        }
    }
    if (store_end_read(route->store, &error) < 0)
        log_warning("cannot tell which symbol tables are stored: %s", error.text);
}

static void *write_groups(void *context)
{
    struct batches_route *route = context;
    for (struct exchange *group; (group = work_queue_take(&route->queue, true));) {
        write_group(route, group);
        work_queue_finish(group);
    }
    return NULL;
}

static void free_unpacker(void *unpacker)
{
    unpacker_free(unpacker);
    free(unpacker);
}

int batches_route_start(struct batches_route *route, const char *folder, struct error *error)
{
    int result = store_open(&route->store, folder, STORE_WRITE, error);
    if (result < 0)
        return result;
    table_requests_init(&route->requests);
    work_queue_init(&route->queue, WAITING_MAX);
    pthread_key_create(&route->unpacker, free_unpacker);
    result = pthread_create(&route->writer, NULL, write_groups, route);
    if (result == 0)
        return 0;
    store_close(route->store);
    return error_set(error, result, "cannot start a thread: %s", strerror(result));
}

void batches_route_stop(struct batches_route *route)
{
    work_queue_close(&route->queue);
    pthread_join(route->writer, NULL);
    table_requests_free(&route->requests);
    store_close(route->store);
}

void batches_route_begin(struct exchange *exchange)
{
    const char *clock = MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, "Perfmote-Clock");
    const char *length =
        MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_LENGTH);
    exchange->clock = clock_reading_parse(clock, clock_ns(CLOCK_REALTIME));
    if (length && strtoull(length, NULL, 10) > SUBMISSION_BYTES_MAX)
        exchange_refuse(exchange, MHD_HTTP_CONTENT_TOO_LARGE, TOO_LARGE);
}

void batches_route_receive(struct batches_route *route, struct exchange *exchange, const char *bytes,
                           size_t size)
{
    exchange->body_received += size;
    if (exchange->status)
        return;
    if (exchange->body_received > SUBMISSION_BYTES_MAX) {
        exchange_refuse(exchange, MHD_HTTP_CONTENT_TOO_LARGE, TOO_LARGE);
    } else if (route->held_bytes > HELD_BYTES_MAX / (exchange->body_received > SMALL_BODY_BYTES ? 2 : 1)) {
        exchange_refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS,
                        "the collector is overloaded; try again shortly");
    } else {
        buffer_append(&exchange->body, bytes, size);
        route->held_bytes += size;
    }
}

bool batches_route_submit(struct batches_route *route, struct exchange *exchange)
{
    struct unpacker *unpacker = pthread_getspecific(route->unpacker);
    if (!unpacker)
        pthread_setspecific(route->unpacker, unpacker = must_allocate(1, sizeof(*unpacker)));
    struct error error;
    int result = submission_prepare(&exchange->submission, unpacker, exchange->body.bytes,
                                    exchange->body.size, &exchange->clock, &error);
    if (result == 0)
        return work_queue_offer(&route->queue, exchange);
    exchange_refuse(exchange, result == -EFBIG ? MHD_HTTP_CONTENT_TOO_LARGE : MHD_HTTP_BAD_REQUEST,
                    error.text);
    return false;
}

void batches_route_forget(struct batches_route *route, const struct exchange *exchange)
{
    route->held_bytes -= exchange->body.size;
}
