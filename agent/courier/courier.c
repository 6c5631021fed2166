#include "agent/courier/courier.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/courier/holding.h"
#include "agent/courier/output_file.h"
#include "agent/courier/pace.h"
#include "agent/courier/uplink.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "common/wire.h"

/* An answer that took longer than this says too little about the time. */
#define TOO_NEW "has format version" /* in every release's answer */
#define TIMELY_NS (5 * NS_PER_S)

enum {
    RECEIVED_MAX = 256 /* at one go, so that a busy sampler cannot keep batches from leaving */
};

struct courier {
    const struct courier_setup *setup;
    struct ledger *ledger;
    struct holding holding;
    struct uplink uplink;
    struct pace pace;
    int64_t began_ns; /* the attempt */
    int64_t began_uptime_ns;
    uint64_t charged_bytes;
    bool parked;
};

static void allocate(struct courier *courier, struct arena *arena, size_t queue_bytes,
                     const struct route *route)
{
    queue_init(&courier->holding.queue, arena, queue_bytes);
    uplink_init(&courier->uplink, arena, route);
}

size_t courier_bytes(size_t queue_bytes)
{
    struct courier courier;
    struct arena counter = {0};
    allocate(&courier, &counter, queue_bytes, NULL);
    return counter.used;
}

static void tell_sampler(const struct courier *courier, const void *acknowledgement, size_t size)
{
    send(courier->setup->socket, acknowledgement, size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* An Acknowledgement with an empty list of checksums, as a message cannot be empty. */
static void wake_sampler(const struct courier *courier)
{
    tell_sampler(courier, "\x0a", 2);
}

static void charge(struct courier *courier)
{
    uint64_t bytes = courier->uplink.wire_bytes - courier->charged_bytes;
    courier->charged_bytes += bytes;
    if (bytes)
        pace_charge(&courier->pace, courier->began_ns, bytes, courier->setup->route->max_rate);
}

static void break_off(struct courier *courier)
{
    uplink_close(&courier->uplink);
    charge(courier);
    holding_end_flight(&courier->holding, FLIGHT_FAILED);
}

static void obey(struct courier *courier, uint8_t order)
{
    if (order == COURIER_HURRY)
        pace_hurry(&courier->pace);
    if (order == COURIER_PARK && courier->holding.spool.cap_bytes) {
        break_off(courier);
        courier->parked = true;
        courier->holding.write_retry_ns = 0;
    }
}

/* Takes what the sampler has sent. False once it has gone. */
static bool receive(struct courier *courier)
{
    int socket = courier->setup->socket;
    for (int i = 0; i < RECEIVED_MAX; i++) {
        uint8_t start[BATCH_HEADER_MAX];
        struct batch_header header;
        struct error ignored;
        ssize_t size = recv(socket, start, sizeof(start), MSG_PEEK | MSG_DONTWAIT);
        if (size <= 0)
            return size < 0 && errno != ECONNRESET;
        if (batch_peek(&header, start, (size_t)size, &ignored) < 0) {
            obey(courier, recv(socket, start, 1, 0) == 1 ? start[0] : 0);
            continue;
        }
        uint8_t *place = holding_admit(&courier->holding, &header);
        /* The queue has no way to hold a batch that never came, so this is left to the next courier. */
        if (recv(socket, place, place ? batch_bytes(&header) : 0, 0) < 0)
            _exit(EXIT_FAILURE);
    }
    return true;
}

static void fail(struct courier *courier, const struct error *error, const struct http_answer *answer)
{
    struct ledger *ledger = courier->ledger;
    if (strncmp(ledger->trouble, error->text, sizeof(ledger->trouble) - 1) != 0)
        log_warning("cannot deliver batches: %s. They are kept %s, and will be sent again", error->text,
                    courier->holding.spool.cap_bytes ? "in the spool" : "in memory");
    text_copy(ledger->trouble, sizeof(ledger->trouble), error->text);
    ledger->failures++;
    pace_fail(&courier->pace, monotonic_ns(), answer ? answer->retry_after_s : 0,
              answer && answer->status == 429);
    holding_end_flight(&courier->holding, FLIGHT_FAILED);
}

static void settle(struct courier *courier, const struct batch_header *header, enum flight_end end)
{
    if (courier->ledger->trouble[0] && end == FLIGHT_DELIVERED)
        log_info("batches are being delivered again");
    courier->ledger->trouble[0] = '\0';
    pace_succeed(&courier->pace);
    holding_end_flight(&courier->holding, end);
    if (batch_is_table(header) || courier->pace.hurried)
        wake_sampler(courier);
}

static void learn_time(const struct courier *courier, int64_t collector_ns)
{
    int64_t uptime_ns = clock_ns(CLOCK_BOOTTIME);
    if (collector_ns > uptime_ns && uptime_ns - courier->began_uptime_ns < TIMELY_NS)
        courier->ledger->boot_epoch_ns = collector_ns - uptime_ns;
}

/* Passes on a request for symbols before the batch is settled, so a sampler that is ending cannot miss it. */
static bool acknowledges(const struct courier *courier, const struct http_answer *answer,
                         const struct batch_header *header)
{
    WireAcknowledgement *acknowledgement =
        perfmote__v1__acknowledgement__unpack(NULL, answer->body_size, answer->body);
    if (!acknowledgement)
        return false;
    bool matches = acknowledgement->n_checksums == 1 && acknowledgement->checksums[0] == header->checksum;
    if (matches)
        learn_time(courier, acknowledgement->time_ns);
    if (matches && (acknowledgement->n_wanted || acknowledgement->order) &&
        answer->body_size <= COURIER_MESSAGE_MAX)
        tell_sampler(courier, answer->body, answer->body_size);
    perfmote__v1__acknowledgement__free_unpacked(acknowledgement, NULL);
    return matches;
}

/* Anything on the way may answer 400 or 413, and may have damaged what the collector got. */
static bool condemns(const struct http_answer *answer, const struct batch_header *header,
                     const uint8_t *batch)
{
    if (answer->status / 100 != 4 || !answer->is_verdict)
        return false;
    return answer->refused_checksum == header->checksum ||
           batch_check(&(struct batch_header){0}, batch, batch_bytes(header), &(struct error){{0}}) < 0;
}

/* What an earlier run has spooled should not hold up a run whose batches the collector can read. */
static void postpone_for_upgrade(struct courier *courier, const struct http_answer *answer,
                                 const struct batch_header *header)
{
    struct error error;
    error_write(&error, "the collector %s is too old for batches with several profiles; upgrade it",
                courier->setup->route->collector.authority);
    if (!courier->holding.loan || memcmp(header->run, courier->ledger->run, sizeof(header->run)) == 0) {
        fail(courier, &error, answer);
        return;
    }
    log_warning("%s. Those of an earlier run are left in the spool, for the agent's next start", error.text);
    holding_end_flight(&courier->holding, FLIGHT_POSTPONED);
}

static void take_answer(struct courier *courier, const struct http_answer *answer,
                        const struct batch_header *header, const uint8_t *batch)
{
    struct error error;
    const char *authority = courier->setup->route->collector.authority;
    const char *body = (const char *)answer->body;
    int quoted = 0;
    while (quoted < 200 && (size_t)quoted < answer->body_size && body[quoted] != '\n')
        quoted++;

    if (condemns(answer, header, batch)) {
        log_warning("%s refused a batch for good, and it is counted as dropped: %d %.*s", authority,
                    answer->status, quoted, body);
        settle(courier, header, FLIGHT_REFUSED);
    } else if (answer->status == 403 && courier->holding.loan &&
               strcmp(header->device, courier->setup->device) != 0) {
        /* The credential may well be right for the present name, whose batches should not wait behind these.
         */
        log_warning("%s forbids batches that were spooled under the name %s, so they are left in the spool, "
                    "for the agent's next start",
                    authority, header->device);
        holding_end_flight(&courier->holding, FLIGHT_POSTPONED);
    } else if (answer->status == 400 && header->has_streams &&
               memmem(body, (size_t)quoted, TOO_NEW, strlen(TOO_NEW))) {
        postpone_for_upgrade(courier, answer, header);
    } else if (answer->status / 100 != 2) {
        error_write(&error, "%s answered %d %.*s%s", authority, answer->status, quoted, body,
                    uplink_advice(&courier->uplink, answer->status));
        fail(courier, &error, answer);
    } else if (!acknowledges(courier, answer, header)) {
        error_write(&error, "%s answered %d without an acknowledgement; is it a collector?", authority,
                    answer->status);
        fail(courier, &error, NULL);
    } else {
        settle(courier, header, FLIGHT_DELIVERED);
    }
}

static void deliver(struct courier *courier, const struct batch_header *header, const uint8_t *batch)
{
    struct error error;
    if (courier->setup->output_fd >= 0) {
        int result = output_file_append(courier->setup->output_fd, header, batch, &error);
        courier->ledger->output_closed = result == -EPIPE;
        if (result < 0)
            fail(courier, &error, NULL);
        else
            settle(courier, header, FLIGHT_DELIVERED);
        return;
    }
    struct http_answer answer;
    enum uplink_progress progress =
        uplink_post(&courier->uplink, batch, batch_bytes(header), &answer, &error);
    if (progress != UPLINK_WAITING)
        charge(courier);
    if (progress == UPLINK_FAILED)
        fail(courier, &error, NULL);
    else if (progress == UPLINK_ANSWERED)
        take_answer(courier, &answer, header, batch);
}

static bool is_spooling(const struct courier *courier, int64_t now_ns)
{
    return courier->holding.spool.cap_bytes && (courier->parked || pace_is_down(&courier->pace, now_ns));
}

static void publish_spooling(const struct courier *courier, int64_t now_ns)
{
    struct spool_ledger *books = &courier->ledger->spool;
    if (is_spooling(courier, now_ns) != (books->since_ns != 0))
        books->since_ns = books->since_ns ? 0 : now_ns;
}

/* One write and one step of the uplink, so that the sampler never waits long. */
static void work(struct courier *courier)
{
    struct holding *holding = &courier->holding;
    struct batch_header header;
    bool spooling = is_spooling(courier, monotonic_ns());
    if (spooling && queue_oldest_idle(&holding->queue, &header) && holding_spill(holding) &&
        (batch_is_table(&header) || courier->pace.hurried))
        wake_sampler(courier);
    if (!holding_in_flight(holding, &header)) {
        if (courier->uplink.active) /* its batch has been displaced */
            break_off(courier);
        courier->began_ns = monotonic_ns();
        courier->began_uptime_ns = clock_ns(CLOCK_BOOTTIME);
        if (!courier->parked && courier->began_ns >= pace_next_ns(&courier->pace))
            holding_take(holding, spooling);
    }
    const uint8_t *batch = holding_in_flight(holding, &header);
    if (batch)
        deliver(courier, &header, batch);
}

static int64_t next_work_ns(const struct courier *courier, int64_t now_ns)
{
    int64_t spill_ns = holding_spill_ns(&courier->holding);
    int64_t send_ns = holding_take_ns(&courier->holding);
    if (!is_spooling(courier, now_ns))
        spill_ns = courier->pace.outage_ns ? GREATER(spill_ns, courier->pace.outage_ns) : INT64_MAX;
    if (courier->uplink.active)
        return LESSER(spill_ns, courier->uplink.deadline_ns);
    int64_t paced_ns = courier->parked ? INT64_MAX : pace_next_ns(&courier->pace);
    return LESSER(spill_ns, GREATER(send_ns, paced_ns));
}

static void serve(struct courier *courier)
{
    const struct courier_setup *setup = courier->setup;
    for (;;) {
        int64_t now_ns = monotonic_ns();
        publish_spooling(courier, now_ns);
        struct pollfd fds[] = {{.fd = setup->socket, .events = POLLIN},
                               {.fd = setup->routes, .events = POLLIN},
                               uplink_poll(&courier->uplink)};
        poll(fds, COUNT_OF(fds), clock_timeout_ms(next_work_ns(courier, now_ns), now_ns));
        if (fds[0].revents && !receive(courier))
            return;
        if (fds[1].revents && route_receive(setup->route, setup->routes)) {
            break_off(courier);
            pace_forgive(&courier->pace);
        }
        work(courier);
    }
}

int courier_run(const struct courier_setup *setup)
{
    struct courier courier = {.setup = setup, .ledger = setup->ledger, .holding.ledger = setup->ledger};
    struct arena arena;
    if (arena_map(&arena, courier_bytes(setup->queue_bytes)) < 0) {
        log_error("cannot allocate the queue: %m. Lower --memory");
        return EXIT_FAILURE;
    }
    allocate(&courier, &arena, setup->queue_bytes, setup->route);
    ledger_write_off(setup->ledger);
    setup->ledger->courier_pid = getpid();
    spool_start(&courier.holding.spool, setup->spool_fd, setup->spool_bytes, setup->ledger);
    serve(&courier);
    /* A sampler that has crashed has left no order to do this. */
    break_off(&courier);
    while (holding_spill(&courier.holding))
        continue;
    arena_unmap(&arena);
    return EXIT_SUCCESS;
}
