#include "agent/run/delivery.h"

#include "agent/linux/breather.h"

/* A reading costs as much as several batches, and pages are never given back, so a late one misses nothing.
 */
#define MEMORY_READING_NS (600 * NS_PER_S)
/* Whichever is the shorter. */
#define LONG_OUTAGE_NS (60 * NS_PER_S)
#define LONG_OUTAGE_INTERVALS 6

enum {
    IN_TRANSIT_MAX =
        4 /* BPF programs' tables that the courier has yet to take; more would crowd out events */
};

static struct delivery *delivery_of(struct sink *sink)
{
    return (struct delivery *)sink;
}

void delivery_receive(void *context)
{
    struct delivery *delivery = context;
    courier_link_receive(&delivery->link, &delivery->shipper);
}

static void settle(struct sink *sink, struct books *books)
{
    struct delivery *delivery = delivery_of(sink);
    struct session *session = delivery->session;
    const struct ledger *ledger = delivery->link.ledger;
    courier_link_update_books(&delivery->link, books);
    delivery->encoder.sealer.boot_epoch_ns = ledger->boot_epoch_ns;
    books->cpu_ns =
        (uint64_t)files_cpu_ns(&session->files) + usage_cpu_ns(&delivery->usage, ledger->courier_pid);
    if (delivery->has_spool)
        unconfirmed_tables_note(&delivery->unconfirmed, &session->pipeline.profile, &delivery->link,
                                &delivery->shipper);
}

static bool program_table_is_whole(struct delivery *delivery, const struct batch_header *header)
{
    uint64_t lost = courier_link_lost(&delivery->link, BATCH_PROGRAMS);
    bool whole = lost == delivery->program_batches_lost;
    if (header->flags & BATCH_TABLE_END)
        delivery->program_batches_lost = lost;
    return whole;
}

static void send_batch(void *context, const struct batch_header *header, const uint8_t *batch)
{
    struct delivery *delivery = context;
    breather_pause();
    courier_link_send(&delivery->link, header, batch);
    if (header->class == BATCH_MEASUREMENTS)
        breather_give_way();
    if (header->class == BATCH_MEASUREMENTS && delivery->session->settings->output[0])
        written_tables_request(&delivery->written, delivery->encoder.profile, &delivery->shipper);
    if (header->class == BATCH_PROGRAMS
            ? program_table_is_whole(delivery, header)
            : courier_link_lost(&delivery->link, BATCH_SYMBOLS) == delivery->symbol_batches_lost)
        written_tables_note(&delivery->written, header);
}

static struct sealer *admit_table(struct sink *sink, bool in_storm)
{
    const struct courier_link *link = &delivery_of(sink)->link;
    bool keeps_up = link->batches_sent[BATCH_PROGRAMS] <=
                    link->ledger->classes[BATCH_PROGRAMS].batches_received + IN_TRANSIT_MAX;
    return courier_link_has_room(link) && (keeps_up || !in_storm) ? &delivery_of(sink)->encoder.sealer : NULL;
}

static uint8_t open_table(void *context, const struct build_id *id)
{
    struct delivery *delivery = context;
    if (program_tables_send_wanted(&delivery->session->sources.bpf.tables, id, &delivery->encoder.sealer))
        return WIRE_SOURCE(NO_SYMBOLS);
    return live_box_open_symbols(&delivery->session->box, id);
}

/* One chunk is under way at a time, and none while samples are piling up in the queue. */
static bool may_ship(struct delivery *delivery)
{
    bool waiting = courier_link_unsettled(&delivery->link, BATCH_SYMBOLS);
    uint64_t lost = courier_link_lost(&delivery->link, BATCH_SYMBOLS);
    if (lost != delivery->symbol_batches_lost)
        shipper_abandon(&delivery->shipper);
    delivery->symbol_batches_lost = lost;
    bool affordable = delivery->session->scene.ending || governor_allows_tables(&delivery->session->governor);
    return shipper_busy(&delivery->shipper) && !waiting && affordable &&
           courier_link_has_room(&delivery->link);
}

static bool in_long_outage(const struct delivery *delivery)
{
    int64_t since_ns = delivery->link.ledger->spool.since_ns;
    int64_t long_ns =
        LESSER(delivery->session->settings->interval_ns, LONG_OUTAGE_NS / LONG_OUTAGE_INTERVALS) *
        LONG_OUTAGE_INTERVALS;
    return since_ns && since_ns <= monotonic_ns() - long_ns;
}

static void work(struct sink *sink, int64_t *deadline_ns)
{
    struct delivery *delivery = delivery_of(sink);
    struct session *session = delivery->session;
    session->stopping |= session->settings->output[0] && delivery->link.ledger->output_closed;
    if (!session->scene.ending && in_long_outage(delivery))
        unconfirmed_tables_spool_next(&delivery->unconfirmed, &delivery->link, &delivery->shipper);
    if (!may_ship(delivery))
        return;
    int64_t before_ns = files_cpu_ns(&session->files);
    shipper_step(&delivery->shipper);
    session->governor.work.tables_ns += (uint64_t)GREATER(files_cpu_ns(&session->files) - before_ns, 0);
    *deadline_ns = 0;
}

void delivery_measure_memory(struct delivery *delivery)
{
    struct session *session = delivery->session;
    struct books *books = &session->pipeline.books;
    uint64_t bytes = usage_memory_bytes(delivery->link.ledger->courier_pid, session->files.workers.pid);
    if (bytes)
        books->memory_peak_bytes = GREATER(books->memory_peak_bytes, bytes + session_kernel_bytes(session));
}

static void tend(struct sink *sink, int64_t now_ns)
{
    struct delivery *delivery = delivery_of(sink);
    struct session *session = delivery->session;
    if (now_ns >= delivery->memory_ns || session->scene.ending) {
        delivery_measure_memory(delivery);
        delivery->memory_ns = now_ns + MEMORY_READING_NS;
    }
    /* The collector has seen every sealed profile and has what it wanted, so their files need not be held. */
    if (!courier_link_answered(&delivery->link))
        return;
    delivery_receive(delivery);
    if (!shipper_busy(&delivery->shipper))
        files_let_go(&session->files, session->sealed_ns);
}

static void end_interval(struct sink *sink, struct time_span span)
{
    struct delivery *delivery = delivery_of(sink);
    const struct session *session = delivery->session;
    if (session->scene.ending)
        delivery->losses.warned_ns = 0;
    loss_log_update(&delivery->losses, &session->pipeline.books, session->governor.ration, span.end_ns);
}

static void summarise_and_encode(struct sink *sink, const struct profile *profile, struct time_span span,
                                 const WireBatch *series)
{
    view_take(&delivery_of(sink)->summary, profile);
    delivery_of(sink)->encode(sink, profile, span, series);
}

int delivery_start(struct delivery *delivery, struct session *session, const struct budget *budget,
                   struct error *error)
{
    const struct settings *settings = session->settings;
    struct pipeline *pipeline = &session->pipeline;
    struct encoder *encoder = &delivery->encoder;
    delivery->session = session;
    delivery->link.order = &session->sources.orders.latest;
    delivery->link.queue_bytes = budget->queue_bytes;
    encoder_init(encoder, &session->arena, &pipeline->profile, &pipeline->books, budget->batch_bytes);
    encoder->sink.settle = settle;
    encoder->sink.admit_table = admit_table;
    encoder->sink.work = work;
    encoder->sink.tend = tend;
    encoder->sink.end_interval = end_interval;
    encoder->device = (struct device_facts){session->scene.names.machine, session->scene.names.release,
                                            settings->device_given, settings->identity, &settings->labels};
    delivery->shipper = (struct shipper){&session->files, &pipeline->attributor.modules, &encoder->sealer,
                                         open_table, .context = delivery};
    shipper_init(&delivery->shipper, &session->arena);
    written_tables_init(&delivery->written, &session->arena, budget->tables_remembered);
    if (settings->command.is_summarised) {
        view_init(&delivery->summary, &session->arena, budget->summary_bytes);
        delivery->encode = encoder->sink.take_profile;
        encoder->sink.take_profile = summarise_and_encode;
    }
    if (settings->output[0])
        written_tables_scan(&delivery->written, settings->output);
    return sealer_start(&encoder->sealer, settings->device, sealer_draw_origin(),
                        (struct batch_outlet){send_batch, delivery}, error);
}
