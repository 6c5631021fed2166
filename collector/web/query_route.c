#include "collector/web/query_route.h"

#include <errno.h>

#include "collector/base/threads.h"
#include "common/log.h"

enum {
    WAITING_MAX = 64
};

static void answer(struct querier *querier, struct exchange *exchange)
{
    struct error error;
    int result = query_run(querier, exchange->kind, &exchange->request, &exchange->answer, &error);
    if (result < 0) {
        log_error("a query failed: %s", error.text);
        exchange_refuse(exchange,
                        result == -E2BIG || result == -EINVAL ? MHD_HTTP_UNPROCESSABLE_CONTENT
                                                              : MHD_HTTP_INTERNAL_SERVER_ERROR,
                        error.text);
        return;
    }
    exchange->status = MHD_HTTP_OK;
    if (exchange->content_type)
        return;
    if (exchange->request.format == FORMAT_FLAME)
        exchange->content_type = "application/json";
    if (exchange->request.format == FORMAT_JSON)
        exchange->content_type = "application/x-ndjson";
    if (exchange->request.format == FORMAT_PPROF)
        exchange->content_type = "application/octet-stream";
}

static void *answer_queries(void *context)
{
    struct query_worker *worker = context;
    for (struct exchange *exchange; (exchange = work_queue_take(worker->queue, false));) {
        answer(&worker->querier, exchange);
        work_queue_finish(exchange);
    }
    return NULL;
}

int query_route_start(struct query_route *route, const struct store_place *place, struct library *library,
                      struct error *error)
{
    work_queue_init(&route->queue, WAITING_MAX);
    for (route->worker_count = 0; route->worker_count < COUNT_OF(route->workers); route->worker_count++) {
        struct query_worker *worker = &route->workers[route->worker_count];
        *worker = (struct query_worker){.queue = &route->queue, .querier.symbols.library = library};
        int result = store_open(&worker->querier.store, place, STORE_READ, error);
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

static enum MHD_Result take_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                      const char *value)
{
    (void)kind;
    struct exchange *exchange = context;
    struct flag_set set = {.flags = request_flags, .target = &exchange->request};
    struct error error;
    const char *nearest = "";
    const struct flag *flag = flags_find(&set, 1, name, &nearest);
    if (!*name)
        return MHD_YES;
    if (!flag) {
        error_write(&error, "unknown parameter '%s'; did you mean '%s'?", name, nearest);
    } else if (flags_apply(&set, flag, value && *value ? value : flag->value ? "" : "yes", &error) < 0) {
        error_prefix(&error, "%s: ", name);
    } else {
        return MHD_YES;
    }
    exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, error.text);
    return MHD_NO;
}

bool query_route_read_parameters(struct exchange *exchange)
{
    MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, take_parameter, exchange);
    return !exchange->status;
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
    return exchange->kind && work_queue_offer(&route->queue, exchange);
}
