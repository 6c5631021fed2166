#include "agent/replay/handover.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/units.h"

#define AGAIN "Replay the capture again to send the rest; nothing is stored twice"

enum {
    LOOK_MS = 50
};

void handover_start(struct handover *handover, int socket, const struct ledger *ledger, int64_t patience_ns,
                    uint64_t total_bytes)
{
    *handover = (struct handover){.link = {.socket = socket, .ledger = ledger},
                                  .patience_ns = patience_ns,
                                  .total_bytes = GREATER(total_bytes, 1),
                                  .progress = progress_start()};
    courier_link_hurry(&handover->link); /* it then tells of each delivery */
}

static int check_signals(struct error *error)
{
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT))
        return error_set(error, EINTR, "stopped by a signal. " AGAIN);
    return 0;
}

static int await_delivery(struct handover *handover, struct error *error)
{
    const struct courier_link *link = &handover->link;
    const struct ledger *ledger = link->ledger;
    int64_t deadline_ns = monotonic_ns() + handover->patience_ns;
    while (courier_link_sum(link, courier_link_unsettled)) {
        if (check_signals(error) < 0)
            return -EINTR;
        if (ledger->output_closed)
            return error_set(error, EPIPE, "the reader of the output has gone");
        if (ledger->trouble[0] && monotonic_ns() >= deadline_ns)
            return error_set(error, ETIMEDOUT, "no batch could be delivered for %s (--timeout): %.*s. " AGAIN,
                             units_duration(handover->patience_ns).text, (int)sizeof(ledger->trouble),
                             ledger->trouble);
        if (poll(&(struct pollfd){.fd = link->socket, .events = POLLIN}, 1, LOOK_MS) > 0)
            recv(link->socket, &(char){0}, 1,
                 MSG_DONTWAIT); /* tables go unasked, so its words do not matter */
    }
    if (courier_link_sum(link, courier_link_lost))
        return error_set(
            error, EIO,
            "a batch was not taken, so the replay stops. If the collector has this capture from a "
            "replay with another --label or --interval, or with too little --memory, it keeps that "
            "one; give another --device to have both");
    return 0;
}

void handover_send(void *context, const struct batch_header *header, const uint8_t *batch)
{
    struct handover *handover = context;
    if (handover->result == 0 && (handover->result = await_delivery(handover, &handover->error)) == 0)
        courier_link_send(&handover->link, header, batch);
}

int handover_tick(void *context, uint64_t done_bytes, struct error *error)
{
    struct handover *handover = context;
    progress_show(&handover->progress, "replaying", LESSER(done_bytes, handover->total_bytes),
                  handover->total_bytes);
    if (handover->result == 0)
        return check_signals(error);
    *error = handover->error;
    return handover->result;
}

int handover_finish(struct handover *handover, struct error *error)
{
    if (handover->result == 0)
        return await_delivery(handover, error);
    *error = handover->error;
    return handover->result;
}
