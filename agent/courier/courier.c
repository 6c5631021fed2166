#include "agent/courier/courier.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/courier/output_file.h"
#include "agent/courier/queue.h"
#include "agent/courier/uplink.h"
#include "common/clock.h"
#include "common/hash.h"
#include "common/log.h"
#include "common/text.h"
#include "common/wire.h"

#define BACKOFF_FIRST_NS (500 * NS_PER_MS)
#define BACKOFF_LONGEST_NS (30 * NS_PER_S)
#define BACKOFF_HURRIED_NS (200 * NS_PER_MS)
#define RETRY_AFTER_LONGEST_S 3600

struct courier {
    const struct courier_setup *setup;
    struct ledger *ledger;
    struct queue queue;
    struct uplink uplink;
    int64_t retry_ns;
    int64_t backoff_ns;
    bool hurried;
    bool dropping; /* the log has said that the queue is full */
};

static void allocate(struct courier *courier, struct arena *arena, size_t queue_bytes, const struct url *url)
{
    queue_init(&courier->queue, arena, queue_bytes);
    uplink_init(&courier->uplink, arena, url);
}

size_t courier_bytes(size_t queue_bytes)
{
    struct courier courier;
    struct arena counter = {0};
    allocate(&courier, &counter, queue_bytes, NULL);
    return counter.used;
}

static void take_batch(struct courier *courier, const struct batch_header *header)
{
    size_t queued = queue_bytes(&courier->queue);
    size_t size = batch_bytes(header);
    uint8_t *place = queue_push(&courier->queue, header, courier->ledger);
    recv(courier->setup->socket, place, place ? size : 0, 0);
    courier->ledger->bytes_queued = queue_bytes(&courier->queue);
    if (queue_bytes(&courier->queue) != queued + size && !courier->dropping) {
        log_warning(
            "the queue is full: the oldest samples are being dropped, and counted. More --memory rides out "
            "a longer outage");
        courier->dropping = true;
    }
}

/* Takes what the sampler has sent. False once it has gone. */
static bool receive(struct courier *courier)
{
    for (;;) {
        uint8_t start[BATCH_HEADER_MAX];
        struct batch_header header;
        struct error ignored;
        ssize_t size = recv(courier->setup->socket, start, sizeof(start), MSG_PEEK | MSG_DONTWAIT);
        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        if (batch_peek(&header, start, (size_t)size, &ignored) == 0) {
            courier->ledger->classes[header.class].items_received += header.items;
            take_batch(courier, &header);
            courier->ledger->classes[header.class].batches_received++;
        } else if (recv(courier->setup->socket, start, 1, 0) == 1 && start[0] == COURIER_HURRY) {
            courier->hurried = true;
            courier->retry_ns = 0;
        }
    }
}

static void fail(struct courier *courier, const struct error *error, uint32_t retry_after_s)
{
    struct ledger *ledger = courier->ledger;
    if (strncmp(ledger->trouble, error->text, sizeof(ledger->trouble) - 1) != 0)
        log_warning("cannot deliver batches: %s. They are kept in memory, and will be sent again",
                    error->text);
    text_copy(ledger->trouble, sizeof(ledger->trouble), error->text);
    ledger->failures++;

    courier->backoff_ns = LESSER(GREATER(2 * courier->backoff_ns, BACKOFF_FIRST_NS), BACKOFF_LONGEST_NS);
    int64_t now_ns = monotonic_ns();
    /* Jitter spreads out a fleet that lost its collector all at once. */
    int64_t half_ns = courier->backoff_ns / 2;
    int64_t wait_ns = half_ns + (int64_t)(hash_word(0, (uint64_t)now_ns) % (uint64_t)half_ns);
    wait_ns += LESSER(retry_after_s, RETRY_AFTER_LONGEST_S) * NS_PER_S;
    courier->retry_ns = now_ns + (courier->hurried ? BACKOFF_HURRIED_NS : wait_ns);
}

static void tell_sampler(const struct courier *courier, const void *acknowledgement, size_t size)
{
    send(courier->setup->socket, acknowledgement, size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void settle(struct courier *courier, const struct batch_header *header, bool delivered)
{
    queue_pop(&courier->queue);
    courier->ledger->bytes_queued = queue_bytes(&courier->queue);
    if (courier->ledger->trouble[0] && delivered)
        log_info("batches are being delivered again");
    courier->ledger->trouble[0] = '\0';
    courier->backoff_ns = 0;
    courier->dropping &= queue_bytes(&courier->queue) > 0;
    if (delivered)
        ledger_deliver(courier->ledger, header);
    else
        ledger_drop(courier->ledger, header, DROP_COLLECTOR_REFUSED);
    /* An Acknowledgement with an empty list of checksums, as a message cannot be empty. */
    if (header->class == BATCH_SYMBOLS || courier->hurried)
        tell_sampler(courier, "\x0a", 2);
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
    if (matches && acknowledgement->n_wanted && answer->body_size <= COURIER_MESSAGE_MAX)
        tell_sampler(courier, answer->body, answer->body_size);
    perfmote__v1__acknowledgement__free_unpacked(acknowledgement, NULL);
    return matches;
}

static void take_answer(struct courier *courier, const struct http_answer *answer,
                        const struct batch_header *header)
{
    struct error error;
    const char *authority = courier->setup->collector->authority;
    const char *body = (const char *)answer->body;
    int quoted = 0;
    while (quoted < 200 && (size_t)quoted < answer->body_size && body[quoted] != '\n')
        quoted++;

    if (answer->status == 400 || answer->status == 413) {
        log_warning("%s refused a batch for good, and it is counted as dropped: %d %.*s", authority,
                    answer->status, quoted, body);
        settle(courier, header, false);
    } else if (answer->status / 100 != 2) {
        error_write(&error, "%s answered %d %.*s", authority, answer->status, quoted, body);
        fail(courier, &error, answer->retry_after_s);
    } else if (!acknowledges(courier, answer, header)) {
        error_write(&error, "%s answered %d without an acknowledgement; is it a collector?", authority,
                    answer->status);
        fail(courier, &error, 0);
    } else {
        settle(courier, header, true);
    }
}

static void deliver(struct courier *courier, const struct batch_header *header, const uint8_t *batch)
{
    struct error error;
    if (courier->setup->output_fd >= 0) {
        int result = output_file_append(courier->setup->output_fd, header, batch, &error);
        courier->ledger->output_closed = result == -EPIPE;
        if (result < 0)
            fail(courier, &error, 0);
        else
            settle(courier, header, true);
        return;
    }
    struct http_answer answer;
    enum uplink_progress progress =
        uplink_post(&courier->uplink, batch, batch_bytes(header), &answer, &error);
    courier->queue.oldest_in_flight = progress == UPLINK_WAITING;
    if (progress == UPLINK_FAILED)
        fail(courier, &error, 0);
    else if (progress == UPLINK_ANSWERED)
        take_answer(courier, &answer, header);
}

static void serve(struct courier *courier)
{
    for (;;) {
        int64_t deadline_ns = courier->uplink.active         ? courier->uplink.deadline_ns
                              : queue_bytes(&courier->queue) ? courier->retry_ns
                                                             : INT64_MAX;
        struct pollfd fds[] = {{.fd = courier->setup->socket, .events = POLLIN},
                               uplink_poll(&courier->uplink)};
        poll(fds, COUNT_OF(fds), clock_timeout_ms(deadline_ns, monotonic_ns()));
        if (fds[0].revents && !receive(courier))
            return;
        struct batch_header header;
        const uint8_t *batch = queue_oldest(&courier->queue, &header);
        if (batch && monotonic_ns() >= courier->retry_ns)
            deliver(courier, &header, batch);
    }
}

int courier_run(const struct courier_setup *setup)
{
    struct courier courier = {.setup = setup, .ledger = setup->ledger};
    struct arena arena;
    if (arena_map(&arena, courier_bytes(setup->queue_bytes)) < 0) {
        log_error("cannot allocate the queue: %m. Lower --memory");
        return EXIT_FAILURE;
    }
    allocate(&courier, &arena, setup->queue_bytes, setup->collector);
    ledger_write_off(setup->ledger);
    setup->ledger->courier_pid = getpid();
    serve(&courier);
    uplink_close(&courier.uplink);
    arena_unmap(&arena);
    return EXIT_SUCCESS;
}
