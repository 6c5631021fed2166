#include "collector/web/query_route.h"

#include "collector/web/delete_route.h"

#include <errno.h>
#include <poll.h>

#include "collector/base/threads.h"
#include "common/log.h"

/* A client that has only closed its sending side, as netcat does, looks like one that has gone. It still gets
 * an answer that takes less than this. */
#define GRACE_NS NS_PER_S

enum {
    WAITING_MAX = 64,
    STATUS_CLIENT_CLOSED = 499, /* as nginx logs it */
};

/* The connection is suspended, so nothing else reads or closes its socket. */
static bool client_has_gone(void *context)
{
    const struct exchange *exchange = context;
    struct pollfd client = {.fd = exchange->socket, .events = POLLRDHUP};
    return monotonic_ns() - exchange->begun_ns > GRACE_NS && poll(&client, 1, 0) > 0;
}

static int run(struct query_worker *worker, struct exchange *exchange, struct error *error)
{
    struct querier *querier = &worker->querier;
    if (client_has_gone(exchange))
        return -ECANCELED;
    if (!querier->store && store_open(&querier->store, worker->route->place, STORE_READ, error) < 0)
        return -EIO;
    querier->is_unwanted = client_has_gone;
    querier->unwanted_context = exchange;
    worker->route->running++;
    int result = query_run(querier, exchange->kind, &exchange->request, &exchange->answer, error);
    worker->route->running--;
    if (result == 0)
        buffer_print(&exchange->note, "%s", querier->notes);
    if (querier_is_bloated(querier))
        querier_free(querier);
    return result;
}

/* What the answer holds so far may be large, and the refusal must not keep that. */
static void refuse(struct exchange *exchange, unsigned status, const char *text)
{
    buffer_free(&exchange->answer);
    exchange_refuse(exchange, status, text);
}

static void answer(struct query_worker *worker, struct exchange *exchange)
{
    struct query_route *route = worker->route;
    struct error error;
    int result = run(worker, exchange, &error);
    if (result == -ECANCELED) {
        route->abandoned++;
        refuse(exchange, STATUS_CLIENT_CLOSED,
               "the query was stopped, since the client closed the connection; keep both of its sides open");
        return;
    }
    if (result < 0) {
        if (result != -EINVAL)
            log_error("a query failed: %s", error.text);
        refuse(exchange,
               result == -E2BIG || result == -EINVAL ? MHD_HTTP_UNPROCESSABLE_CONTENT
                                                     : MHD_HTTP_INTERNAL_SERVER_ERROR,
               error.text);
        return;
    }
    buffer_shrink(&exchange->answer);
    if (!answer_room_take(&route->answers, exchange->answer.size)) {
        refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS,
               "too many answers are waiting for slow readers; try again shortly, or ask for less");
        return;
    }
    exchange->room = &route->answers;
    exchange->room_bytes = exchange->answer.size;
    exchange->status = MHD_HTTP_OK;
    if (exchange->content_type)
        return;
    if (exchange->request.format == FORMAT_FLAME)
        exchange->content_type = "application/json";
    if (exchange->request.format == FORMAT_JSON)
        exchange->content_type = "application/x-ndjson";
    if (exchange->request.format >= FORMAT_HTML)
        exchange->content_type =
            exchange->request.format == FORMAT_SVG ? "image/svg+xml" : "text/html; charset=utf-8";
    if (exchange->request.format == FORMAT_PPROF)
        exchange->content_type = "application/octet-stream";
}

static void *answer_queries(void *context)
{
    struct query_worker *worker = context;
    for (struct exchange *exchange; (exchange = work_queue_take(&worker->route->queue, false));) {
        if (exchange->route == ROUTE_DELETE)
            delete_route_answer(exchange, worker->route->place);
        else
            answer(worker, exchange);
        work_queue_finish(exchange);
    }
    return NULL;
}

void query_route_init(struct query_route *route, const struct store_place *place, struct library *library)
{
    *route = (struct query_route){.place = place, .library = library};
    work_queue_init(&route->queue, WAITING_MAX);
}

int query_route_start(struct query_route *route, size_t workers, struct error *error)
{
    for (; route->worker_count < workers; route->worker_count++) {
        struct query_worker *worker = &route->workers[route->worker_count];
        *worker = (struct query_worker){.route = route, .querier.symbols.library = route->library};
        int result = store_open(&worker->querier.store, route->place, STORE_READ, error);
        if (result < 0)
            return result;
        result = thread_start(&worker->thread, answer_queries, worker, error);
        if (result < 0) {
            querier_free(&worker->querier);
            return result;
        }
    }
    return 0;
}

void query_route_stop(struct query_route *route)
{
    work_queue_close(&route->queue);
    for (size_t i = 0; i < route->worker_count; i++) {
        pthread_join(route->workers[i].thread, NULL);
        querier_free(&route->workers[i].querier);
    }
}

bool query_route_read_parameters(struct exchange *exchange)
{
    return exchange_read_parameters(exchange, request_flags, &exchange->request);
}

bool query_route_offer(struct query_route *route, struct exchange *exchange)
{
    exchange->request.confinement = *exchange->credential.labels ? exchange->credential.labels : NULL;
    exchange->socket =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    return work_queue_offer(&route->queue, exchange);
}

bool query_route_submit(struct query_route *route, struct exchange *exchange, const char *kind)
{
    struct error error;
    request_init(&exchange->request);
    if (!query_find(kind, NULL, &error)) {
        exchange_refuse(exchange, MHD_HTTP_NOT_FOUND, error.text);
        return false;
    }
    if (!query_route_read_parameters(exchange))
        return false;
    exchange->kind = query_find(kind, &exchange->request, &error);
    if (!exchange->kind)
        exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, error.text);
    return exchange->kind && query_route_offer(route, exchange);
}
