#include "collector/web/metrics_route.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"

#define REMEMBERED_NS (86400 * NS_PER_S)

/* 0 if /proc would not tell. */
static double resident_bytes(void)
{
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    const char *second = file && fgets(text, sizeof(text), file) ? strchr(text, ' ') : NULL;
    if (file)
        fclose(file);
    return second ? strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) : 0;
}

static double waiting(struct work_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    size_t length = queue->length;
    pthread_mutex_unlock(&queue->lock);
    return (double)length;
}

static void write_own(struct server *server, struct buffer *out)
{
    const struct batches_route *batches = &server->batches;
    const struct {
        struct family family;
        double value;
    } numbers[] = {
        {{"collector_start_time_seconds", "When the collector started."},
         (double)server->started_ns / NS_PER_S},
        {{"collector_cpu_seconds_total", "The collector's CPU time."},
         (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_S},
        {{"collector_connections", "Open connections."}, server->peers.count},
        {{"collector_connections_limit", "The most that may be open."}, server->limits.connections},
        {{"collector_waiting_posts", "Requests with batches that wait for the writer."},
         waiting(&server->batches.queue)},
        {{"collector_waiting_queries", "Queries that wait for a worker."}, waiting(&server->queries.queue)},
        {{"collector_running_queries", "Queries that a worker is on."}, server->queries.running},
        {{"collector_abandoned_queries_total", "Queries that were stopped since their clients had gone."},
         (double)server->queries.abandoned},
        {{"collector_waiting_answer_bytes", "Answers to queries that their readers have yet to take."},
         (double)answer_room_bytes(&server->queries.answers)},
        {{"collector_held_bytes", "Bodies of requests that are held in memory."},
         (double)batches->held_bytes},
        {{"collector_batches_stored_total", "New batches that were stored."}, (double)batches->stored},
        {{"collector_batches_repeated_total", "Batches that had been stored before."},
         (double)batches->repeated},
        {{"collector_stored_bytes_total", "The size of the batches that were acknowledged."},
         (double)batches->stored_bytes},
        {{"collector_commits_total", "Writes to the store, each of a group of requests."},
         (double)batches->commits},
        {{"collector_failed_commits_total", "Writes to the store that failed."},
         (double)batches->failed_commits},
    };
    struct exposition exposition = {0};
    exposition_add(&exposition, (struct family){"collector_build_info", "The collector's version."},
                   LABELS("version", PERFMOTE_VERSION), 1);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        exposition_add(&exposition, numbers[i].family, NULL, numbers[i].value);
    double resident = resident_bytes();
    if (resident > 0)
        exposition_add(&exposition, (struct family){"collector_resident_bytes", "The collector's memory."},
                       NULL, resident);
    traffic_expose(&server->traffic, &exposition);
    exposition_finish(&exposition, out);
}

bool metrics_route_submit(struct server *server, struct exchange *exchange)
{
    request_init(&exchange->request);
    exchange->request.limit = 0;
    exchange->request.selection.from_ns = clock_ns(CLOCK_REALTIME) - REMEMBERED_NS;
    if (!query_route_read_parameters(exchange))
        return false;
    exchange->kind = &query_kind_scrape;
    exchange->content_type = "text/plain; version=0.0.4; charset=utf-8";
    if (!*exchange->credential.labels) /* these are of the whole fleet */
        write_own(server, &exchange->answer);
    return query_route_offer(&server->scrapes, exchange);
}
