/* Stands in for the uplink, and for the collector's HTTP server in front of the real ingest code. */
#include <stdlib.h>

#include "agent/courier/uplink.h"
#include "collector/ingest/table_requests.h"
#include "common/clock.h"
#include "tests/sim/sim.h"

#define STALL_NS (20 * NS_PER_S)
/* A request's delay, the collector's leeway for a clock that agrees, and an acknowledgement's delay. */
#define PLACEMENT_ERROR_NS (8 * NS_PER_S)

enum {
    HEAD_BYTES = 200
};

enum weather {
    FAIR,
    REFUSING,
    SILENT,
    DEAF, /* requests arrive, and answers do not */
    UNAUTHORISED,
    WEATHERS,
};

static struct {
    enum weather weather;
    enum weather request_weather;
    struct table_requests requests;
    struct buffer answer;
    const struct uplink *uplink;
    uint32_t checksum;
    bool arrived;
    int64_t next_ns; /* true time */
    struct http_answer pending;
    bool in_trouble;
    int64_t started_ns; /* these two are monotonic */
    int64_t forbidden_until_ns;
} network;

static void check_placement(const struct fate *fate, const struct store_batch *batch)
{
    bool other_boot = fate->boot != world.boot;
    REQUIRE(batch->time_uncertain || llabs(batch->end_ns - fate->sealed_ns) < PLACEMENT_ERROR_NS,
            "a batch is placed at the wrong time, and not flagged");
    REQUIRE(!batch->time_uncertain || (other_boot && !fate->knew_time),
            "a batch that could be placed is flagged");
    tallies.flagged_times += batch->time_uncertain;
    tallies.dated_across_boots += other_boot && !batch->time_uncertain;
}

static void ingest(struct fate *fate, const uint8_t *bytes, size_t size)
{
    struct store *store = world.querier.store;
    struct submission submission = {0};
    struct error error;
    struct clock_reading reading = {.present = true,
                                    .uptime_ns = clock_ns(CLOCK_BOOTTIME),
                                    .wall_ns = clock_ns(CLOCK_REALTIME),
                                    .arrival_ns = world.now_ns + draw_ms(0, 500)};
    world_boot_id(reading.boot_id);
    world.at_collector = true;
    REQUIRE(submission_prepare(&submission, &world.querier.unpacker, bytes, size, &reading, &error) == 0 &&
                store_begin_write(store, &error) == 0 &&
                store_end_write(store, submission_store(&submission, store, &error), &error) == 0,
            "the collector refuses a batch: %s", error.text);
    REQUIRE(submission.stored == !fate->stored, "a batch is stored twice, or not at all");
    if (submission.stored)
        check_placement(fate, BUFFER_ITEMS(&submission.batches, struct store_batch));
    tallies.stored += submission.stored;
    tallies.sent_again += fate->stored;
    fate->stored = true;
    network.answer.size = 0;
    table_requests_acknowledge(&network.requests, store, &submission, world.now_ns, NULL, &network.answer);
    submission_free(&submission);
    world.at_collector = false;
}

static uint32_t checksum_of(const uint8_t *bytes, size_t size)
{
    struct batch_header header = {0};
    batch_peek(&header, bytes, size, &(struct error){{0}});
    return header.checksum;
}

/* A status of 0 is a connection that is reset. */
static struct http_answer serve(struct fate *fate, const uint8_t *bytes, size_t size)
{
    static const int statuses[] = {0, 200, 400, 413, 429, 502, 503, 504};
    struct http_answer answer = {.body = (const uint8_t *)"<html>", .body_size = 6};
    if (network.request_weather == UNAUTHORISED) {
        answer.status = draw(2) ? 401 : 403;
    } else if (strikes(BAD_ANSWERS, 8)) {
        answer.status = statuses[draw(COUNT_OF(statuses))];
        answer.retry_after_s = answer.status > 200 && draw(2) ? (uint32_t)draw(60) : 0;
        /* A cache may give the acknowledgement of the batch before. */
        if (answer.status == 200 && !fate->stored && draw(2))
            answer = (struct http_answer){
                .status = 200, .body = network.answer.bytes, .body_size = network.answer.size};
    } else if (strikes(REFUSALS, 40)) {
        answer.status = draw(2) ? 400 : 413;
        answer.is_verdict = true;
        answer.refused_checksum = checksum_of(bytes, size);
        fate->refused = true;
        tallies.refused++;
    } else {
        ingest(fate, bytes, size);
        answer = (struct http_answer){.status = strikes(BAD_ANSWERS, 12) ? 0 : 200,
                                      .body = network.answer.bytes,
                                      .body_size = network.answer.size};
    }
    return answer;
}

static void begin(struct uplink *uplink, const struct fate *fate)
{
    int64_t now_ns = monotonic_ns();
    uint64_t rate = uplink->route->max_rate;
    REQUIRE(now_ns >= network.forbidden_until_ns, "Retry-After is not honoured");
    REQUIRE(!rate || uplink->wire_bytes <= (uint64_t)(now_ns - network.started_ns) * rate / NS_PER_S + 1,
            "the uplink is used past --max-rate");
    verdict_on_post(fate);
    uplink->active = true;
    uplink->deadline_ns = now_ns + STALL_NS;
    network.checksum = fate->header.checksum;
    network.request_weather = network.weather;
    network.arrived = false;
    network.next_ns = network.weather == SILENT ? INT64_MAX : world.now_ns + draw_ms(1, draw(8) ? 100 : 1500);
}

static enum uplink_progress fail(struct uplink *uplink, struct error *error, const char *text)
{
    uplink->active = false;
    network.in_trouble = true;
    error_write(error, "%s", text);
    return UPLINK_FAILED;
}

DEFINE_FAKE(enum uplink_progress, uplink_post, struct uplink *uplink, const uint8_t *batch, size_t size,
            struct http_answer *answer, struct error *error)
{
    struct batch_header header;
    world_system_call();
    REQUIRE(batch_check(&header, batch, size, error) == 0, "the courier sends rubbish: %s", error->text);
    struct fate *fate = fate_of(&header);
    if (!uplink->active)
        begin(uplink, fate);
    REQUIRE(network.checksum == header.checksum, "the batch changes in the middle of a request");
    if (monotonic_ns() >= uplink->deadline_ns)
        return fail(uplink, error, "timed out");
    if (world.now_ns < network.next_ns)
        return UPLINK_WAITING;
    if (network.request_weather == REFUSING)
        return fail(uplink, error, "connection refused");
    if (!network.arrived) {
        network.arrived = true;
        uplink->wire_bytes += HEAD_BYTES + size;
        network.pending = serve(fate, batch, size);
        network.next_ns = network.request_weather == DEAF ? INT64_MAX : world.now_ns + draw_ms(1, 100);
        return UPLINK_WAITING;
    }
    if (!network.pending.status)
        return fail(uplink, error, "connection reset");
    *answer = network.pending;
    uplink->active = false;
    network.in_trouble = answer->status != 200 || !fate->stored || answer->body != network.answer.bytes;
    network.forbidden_until_ns = monotonic_ns() + answer->retry_after_s * NS_PER_S;
    return UPLINK_ANSWERED;
}

DEFINE_FAKE(void, uplink_init, struct uplink *uplink, struct arena *arena, const struct route *route)
{
    (void)arena;
    *uplink = (struct uplink){.route = route};
    network.uplink = route ? uplink : NULL;
    network.started_ns = monotonic_ns();
    network.forbidden_until_ns = 0;
    network.in_trouble = false;
}

DEFINE_FAKE(void, uplink_close, struct uplink *uplink)
{
    uplink->active = false;
}

DEFINE_FAKE(struct pollfd, uplink_poll, const struct uplink *uplink)
{
    (void)uplink;
    return (struct pollfd){.fd = -1};
}

void network_reset(void)
{
    table_requests_free(&network.requests);
    table_requests_init(&network.requests);
    network.answer.size = 0;
    network.weather = FAIR;
}

void network_change_weather(bool fair)
{
    if (fair || !world.hazards[OUTAGES] || draw(4) == 0)
        network.weather = FAIR;
    else if (draw(2))
        network.weather = 1 + draw(WEATHERS - 1);
}

int64_t network_next_ns(void)
{
    return network.uplink->active ? network.next_ns : INT64_MAX;
}

bool network_in_trouble(void)
{
    return network.in_trouble;
}
