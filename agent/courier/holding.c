#include "agent/courier/holding.h"

#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"

#define DISK_RETRY_NS (5 * NS_PER_S)

enum {
    FRESH_TURNS_MAX = 4
};

static void end_loan(struct holding *holding)
{
    holding->loan = NULL;
    holding->queue.lent = 0;
}

static void note_write(struct holding *holding, int result)
{
    struct spool_ledger *books = &holding->ledger->spool;
    int failure = -LESSER(result, 0);
    if (failure && failure != books->failure)
        log_warning("cannot write to the spool: %s. Batches wait in memory, as far as that goes. Give "
                    "--state-dir a folder with room, that can be written",
                    strerror(failure));
    books->failure = failure;
    books->failures += failure != 0;
    holding->write_retry_ns = failure ? monotonic_ns() + DISK_RETRY_NS : 0;
}

int64_t holding_spill_ns(const struct holding *holding)
{
    struct batch_header header;
    return holding->spool.cap_bytes && queue_oldest_idle(&holding->queue, &header) ? holding->write_retry_ns
                                                                                   : INT64_MAX;
}

bool holding_spill(struct holding *holding)
{
    if (monotonic_ns() < holding_spill_ns(holding))
        return false;
    struct ledger *ledger = holding->ledger;
    struct batch_header header;
    const uint8_t *batch = queue_oldest_idle(&holding->queue, &header);
    uint64_t evicted = ledger->spool.evicted;
    int result = spool_append(&holding->spool, &header, batch);
    note_write(holding, result);
    if (!holding->spool.has_oldest)
        end_loan(holding);
    if (result < 0)
        return false;
    if (result == SPOOL_KEPT) {
        ledger_spool(ledger, &header);
    } else {
        ledger->spool.evicted++;
        ledger_drop(ledger, &header, DROP_SPOOL_FULL);
    }
    queue_remove(&holding->queue, batch);
    ledger->bytes_queued = queue_bytes(&holding->queue);
    if (ledger->spool.evicted != evicted && header.class != BATCH_SYMBOLS && !holding->said_spool_full) {
        log_warning("the spool is at its cap of %s: the oldest samples are being dropped, and counted. A "
                    "larger --spool-size rides out a longer outage",
                    units_size(holding->spool.cap_bytes).text);
        holding->said_spool_full = true;
    }
    return true;
}

uint8_t *holding_admit(struct holding *holding, const struct batch_header *header)
{
    struct queue *queue = &holding->queue;
    struct ledger *ledger = holding->ledger;
    memcpy(ledger->run, header->run, sizeof(ledger->run));
    while (!queue_fits(queue, header) && holding_spill(holding))
        continue;
    if (!queue_fits(queue, header))
        end_loan(holding);
    if (!queue_fits(queue, header) && !holding->said_queue_full) {
        log_warning("the queue is full: the oldest samples are being dropped, and counted. More --memory, or "
                    "a spool, rides out a longer outage");
        holding->said_queue_full = true;
    }
    ledger->classes[header->class].items_received += header->items;
    ledger->classes[header->class].batches_received++;
    uint8_t *place = queue_push(queue, header, ledger);
    ledger->bytes_queued = queue_bytes(queue);
    return place;
}

static int64_t backlog_ns(const struct holding *holding)
{
    return holding->ledger->spool.waiting_bytes ? holding->read_retry_ns : INT64_MAX;
}

int64_t holding_take_ns(const struct holding *holding)
{
    return queue_bytes(&holding->queue) ? 0 : backlog_ns(holding);
}

static void take_spooled(struct holding *holding)
{
    struct spool *spool = &holding->spool;
    int result = spool_find_oldest(spool);
    size_t size = batch_bytes(&spool->oldest);
    uint8_t *room = spool->has_oldest ? queue_lend(&holding->queue, size) : NULL;
    if (room) {
        holding->loan = room;
        result = spool_load_oldest(spool, room);
    } else if (spool->has_oldest && !queue_bytes(&holding->queue)) {
        log_warning("a spooled batch of %s does not fit this run's queue, so its file is left in the spool. "
                    "Raise --memory, or import the spool",
                    units_size(size).text);
        spool_pass_over(spool);
    }
    if (result < 0) {
        if (!holding->read_retry_ns)
            log_warning("cannot read the spool: %s. It will be tried again", strerror(-result));
        end_loan(holding);
    }
    holding->read_retry_ns = result < 0 ? monotonic_ns() + DISK_RETRY_NS : 0;
}

void holding_take(struct holding *holding, bool outage)
{
    bool fresh = queue_bytes(&holding->queue);
    bool backlog = monotonic_ns() >= backlog_ns(holding);
    if (backlog && (!fresh || outage || holding->fresh_turns >= FRESH_TURNS_MAX))
        take_spooled(holding);
    holding->queue.oldest_in_flight = fresh && !holding->loan;
    holding->fresh_turns = backlog && !holding->loan ? holding->fresh_turns + 1 : 0;
}

const uint8_t *holding_in_flight(const struct holding *holding, struct batch_header *header)
{
    if (!holding->loan)
        return holding->queue.oldest_in_flight ? queue_oldest(&holding->queue, header) : NULL;
    *header = holding->spool.oldest;
    return holding->loan;
}

static void settle(struct holding *holding, const struct batch_header *header, const uint8_t *batch,
                   bool delivered)
{
    struct ledger *ledger = holding->ledger;
    if (!delivered)
        spool_set_aside(&holding->spool, header, batch);
    if (holding->loan) {
        if (delivered)
            ledger_deliver_spooled(ledger, header);
        else
            ledger_drop_spooled(ledger, header, DROP_COLLECTOR_REFUSED);
        spool_pop(&holding->spool);
    } else {
        if (delivered)
            ledger_deliver(ledger, header);
        else
            ledger_drop(ledger, header, DROP_COLLECTOR_REFUSED);
        queue_remove(&holding->queue, batch);
    }
    ledger->bytes_queued = queue_bytes(&holding->queue);
    holding->said_queue_full &= ledger->bytes_queued > 0;
    holding->said_spool_full &= ledger->spool.waiting_bytes > 0;
}

void holding_end_flight(struct holding *holding, enum flight_end end)
{
    struct batch_header header;
    const uint8_t *batch = holding_in_flight(holding, &header);
    if (batch && (end == FLIGHT_DELIVERED || end == FLIGHT_REFUSED))
        settle(holding, &header, batch, end == FLIGHT_DELIVERED);
    else if (holding->loan && end == FLIGHT_POSTPONED)
        spool_pass_over(&holding->spool);
    holding->queue.oldest_in_flight = false;
    end_loan(holding);
}
