#include "collector/web/server.h"

#include <errno.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "collector/web/delete_route.h"
#include "collector/web/metrics_route.h"
#include "collector/web/order_route.h"
#include "collector/web/page_route.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"

#define BATCHES_PATH "/v1/batches"
#define QUERY_PATH "/api/v1/"
#define ORDER_PATH "/api/v1/order"
#define DELETE_PATH "/api/v1/delete"
#define ROUTES                                                                                               \
    "the routes are POST " BATCHES_PATH ", " ORDER_PATH " and " DELETE_PATH                                  \
    ", and GET /, /api/v1/KIND, /metrics and "                                                               \
    "/healthz"
#define TLS_VERSIONS "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA"
#define DEADLINE_CHECK_NS (250 * NS_PER_MS)
#define REFUSAL_LOG_NS (10 * NS_PER_S)
#define REFUSED_BODY_BYTES_MAX (BATCH_HEADER_MAX + BATCH_BODY_MAX)

enum {
    SPARE_DESCRIPTORS = 64,
    CONNECTION_BYTES = 16 * 1024,
    THREADS_MAX = 4,
    SCRAPE_WORKERS = 1,
};

static struct peer *peer_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* NULL without TLS. */
static gnutls_session_t session_of(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    return info ? info->tls_session : NULL;
}

static void follow_connection(void *context, struct MHD_Connection *connection, void **peer,
                              enum MHD_ConnectionNotificationCode code)
{
    struct server *server = context;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        peers_remove(&server->peers, *peer);
        return;
    }
    *peer = peers_add(&server->peers,
                      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    gnutls_session_t session = session_of(connection);
    if (session) {
        access_prepare_session(server->access, session);
        handshakes_follow(&server->handshakes, &((struct peer *)*peer)->handshake, connection, session);
    }
}

static bool is_get(const char *method)
{
    return strcmp(method, MHD_HTTP_METHOD_GET) == 0 || strcmp(method, MHD_HTTP_METHOD_HEAD) == 0;
}

/* `go tool pprof` can send no header of its own, but it sends the password in its URL, so that may be a
 * token. */
static const char *authorization_of(const struct exchange *exchange, struct buffer *rewritten)
{
    char *password = NULL;
    if (exchange->route == ROUTE_QUERY)
        MHD_free(MHD_basic_auth_get_username_password(exchange->connection, &password));
    if (!password)
        return exchange_header(exchange, MHD_HTTP_HEADER_AUTHORIZATION);
    buffer_print(rewritten, "Bearer %s", password);
    MHD_free(password);
    return buffer_text(rewritten);
}

static bool authorise(struct server *server, struct exchange *exchange, enum right needed)
{
    struct error error;
    struct buffer rewritten = {0};
    exchange->credential =
        access_judge(server->access, authorization_of(exchange, &rewritten), session_of(exchange->connection),
                     &peer_of(exchange->connection)->memo, &error);
    buffer_free(&rewritten);
    if (!exchange->credential.rights)
        exchange_refuse(exchange, MHD_HTTP_UNAUTHORIZED, error.text);
    else if (!(exchange->credential.rights & needed))
        exchange_refuse(exchange, MHD_HTTP_FORBIDDEN,
                        needed == RIGHT_OPERATE ? "this takes an operator's token: a line `TOKEN operator "
                                                  "NAME` in the collector's --token-file"
                        : needed == RIGHT_READ  ? "a box's credential cannot read; use a reader's"
                                                : "a reader's credential cannot send batches; use a box's");
    return !exchange->status;
}

static enum route route_of(const char *path)
{
    if (strcmp(path, BATCHES_PATH) == 0)
        return ROUTE_BATCHES;
    if (strcmp(path, ORDER_PATH) == 0)
        return ROUTE_ORDER;
    if (strcmp(path, DELETE_PATH) == 0)
        return ROUTE_DELETE;
    if (text_after(path, QUERY_PATH))
        return ROUTE_QUERY;
    if (strcmp(path, "/metrics") == 0)
        return ROUTE_METRICS;
    if (strcmp(path, "/healthz") == 0)
        return ROUTE_HEALTH;
    return page_route_has(path) ? ROUTE_PAGE : ROUTE_UNKNOWN;
}

/* Boxes and health checks come through proxies under any name, and learn nothing from their answers. */
static bool host_suits(const struct server *server, const struct exchange *exchange, struct error *error)
{
    return exchange->route == ROUTE_BATCHES || exchange->route == ROUTE_HEALTH ||
           host_names_allow(&server->limits.hosts, exchange_header(exchange, MHD_HTTP_HEADER_HOST), error);
}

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

/* Whatever can be refused from the request's head is refused before its body is kept. */
static void begin(struct server *server, struct exchange *exchange, const char *path, const char *method)
{
    struct error error;
    exchange->route = route_of(path);
    exchange->begun_ns = monotonic_ns();
    bool takes_body = exchange->route == ROUTE_BATCHES;
    bool is_act = exchange->route == ROUTE_ORDER || exchange->route == ROUTE_DELETE;
    bool takes_post = takes_body || is_act;
    bool is_public = exchange->route == ROUTE_HEALTH || exchange->route == ROUTE_PAGE;
    if (exchange->route == ROUTE_UNKNOWN)
        exchange_refuse(exchange, MHD_HTTP_NOT_FOUND, "there is nothing here; " ROUTES);
    else if (takes_post ? strcmp(method, MHD_HTTP_METHOD_POST) != 0 : !is_get(method))
        exchange_refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "wrong method; " ROUTES);
    else if (!takes_body && (exchange_stated_bytes(exchange) ||
                             exchange_header(exchange, MHD_HTTP_HEADER_TRANSFER_ENCODING)))
        exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST,
                        "this route takes no body; put parameters in the URL");
    else if (!host_suits(server, exchange, &error))
        exchange_refuse(exchange, MHD_HTTP_FORBIDDEN, error.text);
    else if (is_act && is_from_another_site(exchange))
        exchange_refuse(exchange, MHD_HTTP_FORBIDDEN,
                        "another site's page cannot act as an operator; use the collector's own");
    else if (!is_public &&
             authorise(server, exchange,
                       takes_body   ? RIGHT_SEND
                       : takes_post ? RIGHT_OPERATE
                                    : RIGHT_READ) &&
             takes_body)
        batches_route_begin(exchange);
}

/* Not every one, or a stranger could fill the log. */
static void log_refusal(struct server *server, struct exchange *exchange)
{
    int64_t now_ns = monotonic_ns();
    int64_t last_ns = server->refusal_logged_ns;
    if (last_ns && now_ns - last_ns < REFUSAL_LOG_NS)
        return;
    server->refusal_logged_ns = now_ns;
    char host[64];
    exchange_address(exchange, host);
    log_warning("refused a request from %s: %.*s", host, (int)exchange->answer.size - 1,
                buffer_text(&exchange->answer));
}

static enum MHD_Result answer(struct server *server, struct exchange *exchange)
{
    if (exchange->status == MHD_HTTP_UNAUTHORIZED || exchange->status == MHD_HTTP_FORBIDDEN)
        log_refusal(server, exchange);
    /* Only a client that is known may hold a connection between requests. */
    bool known = exchange->credential.rights || access_is_open(&server->access->files);
    exchange->closes = !known || peers_crowded(&server->peers);
    peers_expect(&server->peers, peer_of(exchange->connection), PEER_READS_ANSWER, exchange->answer.size);
    traffic_count(&server->traffic, exchange->route, exchange->status, monotonic_ns() - exchange->begun_ns);
    return exchange_send(exchange);
}

/* Closing on a client that is still sending resets the connection, and it would never learn why it was
 * refused. */
static bool lets_body_pass(const struct exchange *exchange)
{
    uint64_t size = exchange_stated_bytes(exchange);
    return size && size <= REFUSED_BODY_BYTES_MAX && !exchange_header(exchange, MHD_HTTP_HEADER_EXPECT) &&
           !exchange_header(exchange, MHD_HTTP_HEADER_TRANSFER_ENCODING);
}

/* Returns whether a worker now has the exchange. */
static bool dispatch(struct server *server, struct exchange *exchange, const char *path)
{
    switch (exchange->route) {
    case ROUTE_QUERY:
        return query_route_submit(&server->queries, exchange, text_after(path, QUERY_PATH));
    case ROUTE_BATCHES:
        return batches_route_submit(&server->batches, exchange);
    case ROUTE_ORDER:
        return order_route_read(exchange) && work_queue_offer(&server->batches.queue, exchange);
    case ROUTE_DELETE:
        return delete_route_read(exchange) && query_route_offer(&server->queries, exchange);
    case ROUTE_METRICS:
        return metrics_route_submit(server, exchange);
    case ROUTE_PAGE:
        page_route_answer(exchange, path);
        return false;
    default:
        exchange->status = MHD_HTTP_OK;
        buffer_print(&exchange->answer, "ok\n");
        return false;
    }
}

/* Called for the request's head, for each part of its body, at its end, and again after a worker
 * resumes it. */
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
        begin(server, exchange, path, method);
        if (exchange->status && !lets_body_pass(exchange))
            return answer(server, exchange);
        peers_expect(&server->peers, peer_of(connection),
                     exchange->status ? PEER_SENDS_REFUSED_BODY : PEER_SENDS_BODY, 0);
        return MHD_YES;
    }
    if (*size) {
        batches_route_receive(&server->batches, exchange, bytes, *size);
        *size = 0;
        /* libmicrohttpd cannot answer in the middle of a body, so one without end is cut off. */
        return exchange->body_received <= 4 * SUBMISSION_BYTES_MAX ? MHD_YES : MHD_NO;
    }
    peers_expect(&server->peers, peer_of(connection), PEER_WAITS_FOR_WORKER, 0);
    return !exchange->status && dispatch(server, exchange, path) ? MHD_YES : answer(server, exchange);
}

static void complete(void *context, struct MHD_Connection *connection, void **state,
                     enum MHD_RequestTerminationCode code)
{
    (void)code;
    struct server *server = context;
    if (!*state)
        return;
    peers_expect(&server->peers, peer_of(connection), PEER_IDLES, 0);
    batches_route_forget(&server->batches, *state);
    exchange_free(*state);
    *state = NULL;
}

static unsigned connections_within_descriptors(unsigned wanted)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = GREATER(limit.rlim_cur, LESSER(limit.rlim_max, wanted + SPARE_DESCRIPTORS));
    setrlimit(RLIMIT_NOFILE, &limit);
    rlim_t room = GREATER(limit.rlim_cur, SPARE_DESCRIPTORS + THREADS_MAX) - SPARE_DESCRIPTORS;
    if (room < wanted)
        log_warning(
            "there are descriptors for only %u connections; raise the limit with `ulimit -n` or LimitNOFILE=",
            (unsigned)room);
    return (unsigned)LESSER(room, wanted);
}

/* libmicrohttpd insists on a source of certificates, though follow_connection gives each session its own. */
static int no_certificate(void)
{
    return -1;
}

static struct MHD_Daemon *start_daemon(struct server *server, int socket)
{
    bool tls = server->access->files.cert;
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, socket, NULL},
        {MHD_OPTION_THREAD_POOL_SIZE, LESSER(GREATER(cpus, 2), THREADS_MAX), NULL},
        {MHD_OPTION_CONNECTION_LIMIT, server->limits.connections, NULL},
        {MHD_OPTION_PER_IP_CONNECTION_LIMIT, server->limits.connections_per_address, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)follow_connection, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)complete, server},
        {tls ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, 0, TLS_VERSIONS},
        {MHD_OPTION_HTTPS_CERT_CALLBACK, 0, no_certificate},
        {MHD_OPTION_END, 0, NULL},
    };
    return MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME |
                                (tls ? MHD_USE_TLS : 0),
                            0, NULL, NULL, handle, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
}

int server_start(struct server *server, int socket, const struct store_place *place, struct library *library,
                 struct access *access, const struct server_limits *limits, struct error *error)
{
    *server = (struct server){.access = access, .limits = *limits, .started_ns = clock_ns(CLOCK_REALTIME)};
    server->limits.connections = connections_within_descriptors(limits->connections);
    peers_init(&server->peers, &server->limits);
    int result = handshakes_open(&server->handshakes, error);
    if (result == 0)
        result = batches_route_start(&server->batches, place, limits, error);
    if (result < 0)
        return result;
    query_route_init(&server->queries, place, library);
    query_route_init(&server->scrapes, place, library);
    result = query_route_start(&server->queries, QUERY_WORKERS_MAX, error);
    if (result == 0)
        result = query_route_start(&server->scrapes, SCRAPE_WORKERS, error);
    if (result == 0)
        server->daemon = start_daemon(server, socket);
    if (result == 0 && !server->daemon)
        result = error_set(error, errno, "cannot start the HTTP server: %m");
    if (result < 0)
        server_stop(server);
    return result;
}

void server_run_until(struct server *server, int fd)
{
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN},
                           {.fd = server->handshakes.epoll_fd, .events = POLLIN}};
    for (int64_t check_ns = 0; !fds[0].revents;) {
        int64_t now_ns = monotonic_ns();
        if (now_ns >= check_ns) {
            peers_cut_late(&server->peers, now_ns);
            check_ns = now_ns + DEADLINE_CHECK_NS;
        }
        poll(fds, COUNT_OF(fds), clock_timeout_ms(check_ns, now_ns));
        handshakes_resume(&server->handshakes);
    }
}

void server_stop(struct server *server)
{
    while (handshakes_wind_down(&server->handshakes)) {
        peers_cut_handshakes(&server->peers);
        handshakes_resume(&server->handshakes);
    }
    query_route_stop(&server->queries);
    query_route_stop(&server->scrapes);
    batches_route_stop(&server->batches);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    batches_route_free(&server->batches);
    close(server->handshakes.epoll_fd);
}
