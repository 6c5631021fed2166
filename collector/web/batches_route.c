#include "collector/web/batches_route.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "collector/base/threads.h"
#include "collector/web/order_route.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "common/units.h"

/* Of all requests' bodies together. Half is kept for small ones, so that slow uploads cannot shut
 * agents out. */
#define HELD_BYTES_MAX (128 * MIB)
#define SMALL_BODY_BYTES (128 * KIB)
#define TOO_LARGE "the request is too large: the limit is 16M. Send fewer batches at a time, or use `import`"

/* A full disk fails every write of a whole fleet, and may hold the log too. */
static void log_outcome(struct batches_route *route, int result, const struct error *error)
{
    int64_t now_ns = monotonic_ns();
    ++*(result < 0 ? &route->failed_commits : &route->commits);
    if (result < 0 && (!route->complained_ns || now_ns - route->complained_ns > 60 * NS_PER_S)) {
        log_error("cannot store batches, so boxes are told to keep them: %s", error->text);
        route->complained_ns = now_ns;
    }
}

/* The checksum of what arrived lets a box tell a verdict on its batch from a proxy's answer, or from damage
 * on the way. For one whole batch it is that batch's own. */
static void condemn(struct exchange *exchange, unsigned status, const char *text)
{
    const struct buffer *body = &exchange->body;
    exchange_refuse(exchange, status, text);
    if (body->size > BATCH_CHECKED_FROM)
        snprintf(exchange->refused, sizeof(exchange->refused), "%08lx",
                 crc32_z(0, body->bytes + BATCH_CHECKED_FROM, body->size - BATCH_CHECKED_FROM));
}

static void write_group(struct batches_route *route, struct exchange *group)
{
    struct error error;
    for (struct exchange *exchange = group; exchange; exchange = exchange->next)
        if (exchange->route == ROUTE_ORDER)
            order_route_prepare(exchange, route->store);
    int result = store_begin_write(route->store, &error);
    for (const struct exchange *exchange = group; exchange; exchange = exchange->next)
        submission_announce(&exchange->submission, route->store);
    for (struct exchange *exchange = group; exchange && result == 0; exchange = exchange->next) {
        result = exchange->status ? 0 : submission_store(&exchange->submission, route->store, &error);
        if (result == -EEXIST) {
            condemn(exchange, MHD_HTTP_BAD_REQUEST, error.text);
            result = 0;
        }
    }
    result = store_end_write(route->store, result, &error);
    log_outcome(route, result, &error);

    store_begin_read(route->store);
    for (struct exchange *exchange = group; exchange; exchange = exchange->next) {
        if (result < 0) {
            exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, error.text);
        } else if (!exchange->status && exchange->route == ROUTE_ORDER) {
            route->orders.read_ns = 0;
            exchange->status = MHD_HTTP_OK;
            exchange->content_type = "application/json";
        } else if (!exchange->status) {
            const struct buffer *batches = &exchange->submission.batches;
            const struct order *order = given_orders_next(
                &route->orders, route->store,
                &BUFFER_ITEMS(batches, struct store_batch)[BUFFER_COUNT(batches, struct store_batch) - 1]);
            route->stored += exchange->submission.stored;
            route->repeated +=
                BUFFER_COUNT(&exchange->submission.batches, struct store_batch) - exchange->submission.stored;
            route->stored_bytes += exchange->body.size;
            exchange->status = MHD_HTTP_OK;
            exchange->content_type = "application/x-protobuf";
            table_requests_acknowledge(&route->requests, route->store, &exchange->submission, monotonic_ns(),
                                       order, &exchange->answer);
        }
    }
    if (store_end_read(route->store, &error) < 0)
        log_warning("cannot tell which symbol tables and orders are stored: %s", error.text);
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

int batches_route_start(struct batches_route *route, const struct store_place *place,
                        const struct server_limits *limits, struct error *error)
{
    int result = store_open(&route->store, place, STORE_WRITE, error);
    if (result < 0)
        return result;
    table_requests_init(&route->requests);
    allowances_init(&route->allowances, limits->device_rate_bytes);
    work_queue_init(&route->queue, limits->waiting);
    pthread_key_create(&route->unpacker, free_unpacker);
    result = thread_start(&route->writer, write_groups, route, error);
    if (result < 0)
        store_close(route->store);
    return result;
}

void batches_route_stop(struct batches_route *route)
{
    work_queue_close(&route->queue);
    pthread_join(route->writer, NULL);
}

void batches_route_free(struct batches_route *route)
{
    allowances_free(&route->allowances);
    table_requests_free(&route->requests);
    given_orders_free(&route->orders);
    store_close(route->store);
}

void batches_route_begin(struct exchange *exchange)
{
    exchange->clock =
        clock_reading_parse(exchange_header(exchange, "Perfmote-Clock"), clock_ns(CLOCK_REALTIME));
    if (exchange_stated_bytes(exchange) > SUBMISSION_BYTES_MAX)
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

/* Moves on through the body's headers. Whatever is wrong with one is left for submission_prepare to say. */
static bool next_header(const struct buffer *body, size_t *offset, struct batch_header *header)
{
    struct error ignored;
    if (*offset >= body->size ||
        batch_peek(header, body->bytes + *offset, body->size - *offset, &ignored) < 0)
        return false;
    *offset += batch_bytes(header);
    return *offset <= body->size;
}

/* Boxes from one image have one name. Unless a credential ties the sender to that, each boot has its own
 * allowance. */
static struct allowance_key key_of(const struct exchange *exchange, const char *device)
{
    struct allowance_key key = {0};
    if (!*exchange->credential.device)
        memcpy(key.boot_id, exchange->clock.boot_id, sizeof(key.boot_id));
    text_copy(key.device, sizeof(key.device), device);
    return key;
}

static void check_sender(struct batches_route *route, struct exchange *exchange, const char *device,
                         int64_t now_ns)
{
    struct error error;
    const char *bound = exchange->credential.device;
    int64_t wait_ns = allowances_wait_ns(&route->allowances, key_of(exchange, device), now_ns);
    if (strcmp(device, STORE_TRAIL_DEVICE) == 0) {
        exchange_refuse(exchange, MHD_HTTP_FORBIDDEN,
                        "the name " STORE_TRAIL_DEVICE " is the collector's own; set another --device");
    } else if (*bound && strcmp(bound, device) != 0) {
        error_write(
            &error,
            "this credential is for the device '%s', and the batch is from '%s'; set --device to match",
            bound, device);
        exchange_refuse(exchange, MHD_HTTP_FORBIDDEN, error.text);
    } else if (wait_ns) {
        error_write(&error, "this device sends more than the collector's --device-rate of %s a second",
                    units_size(route->allowances.rate_bytes).text);
        exchange_refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS, error.text);
        exchange->retry_after_s = (unsigned)((wait_ns + NS_PER_S - 1) / NS_PER_S);
    }
}

/* From the headers alone, so that a refusal costs no inflating. */
static bool admit(struct batches_route *route, struct exchange *exchange)
{
    struct batch_header header;
    int64_t now_ns = monotonic_ns();
    for (size_t offset = 0; !exchange->status && next_header(&exchange->body, &offset, &header);)
        check_sender(route, exchange, header.device, now_ns);
    if (exchange->status || !work_queue_has_room(&route->queue, exchange))
        return false;
    for (size_t offset = 0; next_header(&exchange->body, &offset, &header);)
        allowances_charge(&route->allowances, key_of(exchange, header.device), &header, now_ns);
    return true;
}

bool batches_route_submit(struct batches_route *route, struct exchange *exchange)
{
    if (!admit(route, exchange))
        return false;
    struct unpacker *unpacker = pthread_getspecific(route->unpacker);
    if (!unpacker)
        pthread_setspecific(route->unpacker, unpacker = must_allocate(1, sizeof(*unpacker)));
    struct error error;
    int result = submission_prepare(&exchange->submission, unpacker, exchange->body.bytes,
                                    exchange->body.size, &exchange->clock, &error);
    if (result == 0 && *exchange->credential.labels)
        submission_fix_labels(&exchange->submission, exchange->credential.labels);
    if (result == 0)
        return work_queue_offer(&route->queue, exchange);
    if (result == -EPROTONOSUPPORT) /* a later collector will take it, so the box is to keep it */
        exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, error.text);
    else
        condemn(exchange, result == -EFBIG ? MHD_HTTP_CONTENT_TOO_LARGE : MHD_HTTP_BAD_REQUEST, error.text);
    return false;
}

void batches_route_forget(struct batches_route *route, const struct exchange *exchange)
{
    route->held_bytes -= exchange->body.size;
}
