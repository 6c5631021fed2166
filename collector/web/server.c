#include "collector/web/server.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/text.h"

#define BATCHES_PATH "/v1/batches"
#define ROUTES "the routes are POST " BATCHES_PATH ", GET /api/v1/KIND and GET /healthz"

enum {
    CONNECTIONS_MAX = 65536,
    SPARE_DESCRIPTORS = 64,
    IDLE_TIMEOUT_S = 75,
    CONNECTION_BYTES = 16 * 1024,
    THREADS_MAX = 4,
};

static bool is_get(const char *method)
{
    return strcmp(method, MHD_HTTP_METHOD_GET) == 0 || strcmp(method, MHD_HTTP_METHOD_HEAD) == 0;
}

/* Whatever can be refused from the request's head is refused before its body is read. */
static void begin(struct exchange *exchange, const char *path, const char *method)
{
    bool takes_post = strcmp(path, BATCHES_PATH) == 0;
    if (!takes_post && !text_after(path, "/api/v1/") && strcmp(path, "/healthz") != 0)
        exchange_refuse(exchange, MHD_HTTP_NOT_FOUND, "there is nothing here; " ROUTES);
    else if (takes_post ? strcmp(method, MHD_HTTP_METHOD_POST) != 0 : !is_get(method))
        exchange_refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "wrong method; " ROUTES);
    else if (takes_post)
        batches_route_begin(exchange);
}

/* Returns whether a worker now has the exchange. */
static bool dispatch(struct server *server, struct exchange *exchange, const char *path)
{
    const char *kind = text_after(path, "/api/v1/");
    if (kind)
        return query_route_submit(&server->queries, exchange, kind);
    if (strcmp(path, BATCHES_PATH) == 0)
        return batches_route_submit(&server->batches, exchange);
    exchange->status = MHD_HTTP_OK;
    buffer_print(&exchange->answer, "ok\n");
    return false;
}

/* Called for the request's head, for each part of its body, at its end, and again after a worker resumes it.
 */
static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *bytes, size_t *size,
                              void **state)
{
    (void)version;
    struct server *server = context;
    struct exchange *exchange = *state;
    if (!exchange) {
        *state = exchange = must_allocate(1, sizeof(*exchange));
        exchange->connection = connection;
        begin(exchange, path, method);
        return exchange->status ? exchange_send(exchange) : MHD_YES;
    }
    if (*size) {
        batches_route_receive(&server->batches, exchange, bytes, *size);
        *size = 0;
        /* libmicrohttpd cannot answer in the middle of a body, so one without end is cut off. */
        return exchange->body_received <= 4 * SUBMISSION_BYTES_MAX ? MHD_YES : MHD_NO;
    }
    return !exchange->status && dispatch(server, exchange, path) ? MHD_YES : exchange_send(exchange);
}

static void complete(void *context, struct MHD_Connection *connection, void **state,
                     enum MHD_RequestTerminationCode code)
{
    (void)connection;
    (void)code;
    struct server *server = context;
    if (!*state)
        return;
    batches_route_forget(&server->batches, *state);
    exchange_free(*state);
    *state = NULL;
}

static unsigned connection_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = LESSER(limit.rlim_max, CONNECTIONS_MAX + SPARE_DESCRIPTORS);
    setrlimit(RLIMIT_NOFILE, &limit);
    return (unsigned)GREATER(limit.rlim_cur, (rlim_t)2 * SPARE_DESCRIPTORS) - SPARE_DESCRIPTORS;
}

int server_start(struct server *server, int socket, const char *folder, struct error *error)
{
    *server = (struct server){0};
    int result = batches_route_start(&server->batches, folder, error);
    if (result < 0)
        return result;
    result = query_route_start(&server->queries, folder, error);
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    if (result == 0)
        server->daemon = MHD_start_daemon(
            MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, handle, server,
            MHD_OPTION_LISTEN_SOCKET, socket, MHD_OPTION_THREAD_POOL_SIZE,
            (unsigned)LESSER(GREATER(cpus, 2), THREADS_MAX), MHD_OPTION_CONNECTION_LIMIT, connection_limit(),
            MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_TIMEOUT_S, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
            (size_t)CONNECTION_BYTES, MHD_OPTION_NOTIFY_COMPLETED, complete, server, MHD_OPTION_END);
    if (result == 0 && !server->daemon)
        result = error_set(error, errno, "cannot start the HTTP server: %m");
    if (result < 0)
        server_stop(server);
    return result;
}

void server_stop(struct server *server)
{
    query_route_stop(&server->queries);
    batches_route_stop(&server->batches);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
}
