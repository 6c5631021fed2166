/* The writing half of store.h. Looking a batch up first lets a repeat and a conflict be reported; that it
 * counts once does not depend on it, since two collectors may insert it at the same moment. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/clickhouse/client.h"
#include "common/clock.h"

#define PENDING_BYTES_MAX (32 * MIB)
/* Another collector's retention may drop words that this one has sent. */
#define WORDS_KEPT_NS (600 * NS_PER_S)

enum {
    DAYS_MAX = 24, /* in one insert, which a server refuses past 100 partitions */
    LOOKUPS_AT_ONCE = 2000,
    WORDS_KEPT = 500000,
};

/* The key of a batch; that of its sequence has a `sequence` of 0. It is kept up to its device's zero. */
struct identity {
    int64_t sequence;
    uint8_t run[BATCH_RUN_BYTES];
    uint8_t class;
    char device[4 * BATCH_DEVICE_MAX + 1];
};

struct knowledge {
    bool stored;
    int64_t checksum;
};

static size_t identity_bytes(const struct identity *identity)
{
    return offsetof(struct identity, device) + strlen(identity->device) + 1;
}

static struct identity identity_of(const struct batch_header *header)
{
    struct identity identity = {.sequence = (int64_t)header->sequence, .class = header->class};
    struct buffer device = {0};
    memcpy(identity.run, header->run, sizeof(identity.run));
    snprintf(identity.device, sizeof(identity.device), "%s", box_text(&device, wire_text(header->device)));
    buffer_free(&device);
    return identity;
}

static struct knowledge *knowledge_of(struct clickhouse_write *write, const struct identity *identity)
{
    write->known.value_size = sizeof(struct knowledge);
    return dictionary_entry(&write->known, identity, identity_bytes(identity), NULL);
}

static struct buffer *stretches_of(struct clickhouse_write *write, struct identity identity)
{
    identity.sequence = 0;
    write->stretches.value_size = sizeof(struct buffer);
    return dictionary_entry(&write->stretches, &identity, identity_bytes(&identity), NULL);
}

void clickhouse_expect(struct store *base, const struct batch_header *header)
{
    const struct identity identity = identity_of(header);
    knowledge_of(&clickhouse_of(base)->write, &identity);
}

#define KNOWLEDGE "SELECT device, run, class, sequence, first, checksum, day, odd = 0 AND audit = 0 FROM "

/* A day that has not ended cannot be, unless a clock is wrong; `flush` finds that out. */
static bool is_thinned(struct clickhouse *store, int64_t day)
{
    return (store->knows_thinned || day < clickhouse_day(clock_ns(CLOCK_REALTIME)) || store->thinned[day]) &&
           clickhouse_is_thinned(store, day);
}

static void learn(struct clickhouse *store, struct cursor rows)
{
    while (clickhouse_more(store, &rows)) {
        struct identity identity = {0};
        WireBytes device = row_bytes(&rows);
        WireBytes run = row_bytes(&rows);
        identity.class = cursor_u8(&rows);
        identity.sequence = row_number(&rows);
        const int64_t ends[] = {stretch_first(&(struct stretch){.first = row_number(&rows)}),
                                identity.sequence};
        int64_t checksum = row_number(&rows);
        int64_t day = cursor_u16(&rows);
        bool is_even = cursor_u8(&rows);
        if (rows.failed ||
            (is_even && is_thinned(store, day))) /* it may have come too late for its roll-up */
            continue;
        memcpy(identity.device, device.data, LESSER(device.len, sizeof(identity.device) - 1));
        memcpy(identity.run, run.data, LESSER(run.len, sizeof(identity.run)));
        *knowledge_of(&store->write, &identity) = (struct knowledge){true, checksum};
        if (ends[0] < ends[1])
            buffer_append(stretches_of(&store->write, identity), ends, sizeof(ends));
    }
}

/* Asks about all that have been expected since the last time. */
static void look_up(struct clickhouse *store)
{
    struct clickhouse_write *write = &store->write;
    struct buffer batches = {0};
    struct buffer sequences = {0};
    struct buffer answer = {0};
    for (size_t count = dictionary_count(&write->known); write->looked_up < count;) {
        batches.size = sequences.size = 0;
        for (size_t i = 0; i < LOOKUPS_AT_ONCE && write->looked_up < count; i++) {
            const struct identity *key = dictionary_key(&write->known, (uint32_t)write->looked_up++);
            WireBytes run = wire_bytes(key->run, sizeof(key->run));
            clickhouse_print(store, &batches, "?s(?t, ?b, ?i, ?i)", i ? ", " : "", key->device, run,
                             (int64_t)key->class, key->sequence);
            clickhouse_print(store, &sequences, "?s(?t, ?b, ?i)", i ? ", " : "", key->device, run,
                             (int64_t)key->class);
        }
        learn(store,
              clickhouse_query(store, &answer,
                               KNOWLEDGE
                               "#.batches@ WHERE (device, run, class, sequence) IN (?s) UNION ALL " KNOWLEDGE
                               "#.batches@"
                               " WHERE odd = 1 AND first < sequence AND (device, run, class) IN (?s)",
                               buffer_text(&batches), buffer_text(&sequences)));
    }
    write->looked_up = dictionary_count(&write->known);
    buffer_free(&batches);
    buffer_free(&sequences);
    buffer_free(&answer);
}

/* Only a batch of a day that is thinned can have nothing but a roll-up left of it. */
static void look_up_hours(struct clickhouse *store, const struct store_batch *batch)
{
    struct identity key = identity_of(&batch->header);
    int64_t day = clickhouse_day(stretch_of(batch).dated_ns);
    struct buffer answer = {0};
    bool is_new = false;
    key.sequence = 0;
    if (key.class == BATCH_MEASUREMENTS &&
        (is_thinned(store, day) || is_thinned(store, clickhouse_day(batch->end_ns - CLICKHOUSE_HOUR_NS))))
        dictionary_add(&store->write.rolled_runs, &key, identity_bytes(&key), &is_new);
    if (is_new)
        learn(store, clickhouse_query(store, &answer, KNOWLEDGE "#.hours@ WHERE device = ?t AND run = ?b",
                                      key.device, wire_bytes(key.run, sizeof(key.run))));
    buffer_free(&answer);
}

/* See thinning.c. */
static void check_even_days(struct clickhouse *store)
{
    const struct dictionary *days = &store->write.days;
    clickhouse_forget_thinned(&store->base);
    for (uint32_t i = 0; i < dictionary_count(days); i++)
        if (*(const bool *)dictionary_value(days, i) &&
            clickhouse_is_thinned(store, *(const int64_t *)dictionary_key(days, i)))
            store_fail(&store->base, "a day lost its detail just as batches came for it; send them again");
}

/* Whatever a batch's row refers to is stored before it. */
static void flush(struct clickhouse *store)
{
    clickhouse_insert(store, "words", &store->write.words);
    clickhouse_insert(store, "chunks", &store->write.chunks);
    clickhouse_insert(store, "batches", &store->write.batches);
    check_even_days(store);
    dictionary_free(&store->write.days);
    if (store->base.failed || dictionary_count(&store->sent_words) > WORDS_KEPT)
        dictionary_free(&store->sent_words);
}

static void flush_if_full(struct clickhouse *store)
{
    const struct clickhouse_write *write = &store->write;
    if (dictionary_count(&write->days) == DAYS_MAX ||
        write->words.size + write->chunks.size + write->batches.size > PENDING_BYTES_MAX)
        flush(store);
}

static void put_sender(struct buffer *rows, const struct sender *sender)
{
    row_put_bytes(rows, wire_text(sender->host));
    row_put_bytes(rows, sender->run);
    ROW_PUT(rows, uint8_t, sender->class);
}

/* An empty one would be taken for a row of format 1. */
static void put_coverage(struct buffer *rows, WireBytes encoded)
{
    struct coverage nothing = {0};
    struct buffer bytes = {0};
    if (!encoded.len) {
        coverage_add_interval(&nothing, (struct stream){STREAM_EVERY, ""}, (struct interval){0});
        coverage_encode(&nothing, &bytes);
    }
    row_put_bytes(rows, encoded.len ? encoded : wire_bytes(bytes.bytes, bytes.size));
    coverage_free(&nothing);
    buffer_free(&bytes);
}

void clickhouse_add(struct store *base, const struct sender *sender, const struct stretch *stretch,
                    WireBytes coverage, WireBytes body)
{
    struct clickhouse *store = clickhouse_of(base);
    struct buffer *rows = &store->write.batches;
    int64_t day = clickhouse_day(stretch->dated_ns);
    if (monotonic_ns() - store->words_since_ns > WORDS_KEPT_NS) {
        dictionary_free(&store->sent_words);
        store->words_since_ns = monotonic_ns();
    }
    bool is_audit = sender->class != BATCH_MEASUREMENTS;
    bool is_odd = stretch->first < stretch->sequence || day != stretch->end_ns / STORE_DAY_NS ||
                  stretch->end_ns - stretch->start_ns > STORE_DAY_NS || (!is_audit && is_thinned(store, day));
    store->write.days.value_size = sizeof(bool);
    *(bool *)dictionary_entry(&store->write.days, &day, sizeof(day), NULL) |= !is_audit && !is_odd;
    ROW_PUT(rows, uint8_t, is_audit);
    ROW_PUT(rows, uint8_t, is_odd);
    ROW_PUT(rows, uint16_t, day);
    put_sender(rows, sender);
    const int64_t times[] = {stretch->sequence, stretch->first,  stretch->checksum,  stretch->start_ns,
                             stretch->opens_ns, stretch->end_ns, sender->received_ns};
    buffer_append(rows, times, sizeof(times));
    ROW_PUT(rows, uint8_t, stretch->time_uncertain);
    ROW_PUT(rows, uint8_t, sender->closed);
    const int64_t counts[] = {stretch->items, stretch->items_total, stretch->bytes,
                              INT64_MAX - clock_ns(CLOCK_REALTIME)};
    buffer_append(rows, counts, sizeof(counts));
    row_put_bytes(rows, wire_text(sender->description ? sender->description : ""));
    row_put_bytes(rows, body);
    row_put_length(rows, 0); /* `events` */
    clickhouse_put_samples(store, sender, stretch, is_audit || is_odd ? (WireBytes){0} : body, day);
    row_put_bytes(rows, wire_text(sender->hardware));
    put_coverage(rows, coverage);
    flush_if_full(store);
}

void clickhouse_add_chunk(struct store *base, const struct sender *sender, const struct table_chunk *chunk)
{
    struct buffer *rows = &clickhouse_of(base)->write.chunks;
    const int64_t numbers[] = {chunk->first,           chunk->position, chunk->source,
                               (int64_t)chunk->digest, chunk->symbols,  chunk->expected};
    row_put_bytes(rows, chunk->build_id);
    put_sender(rows, sender);
    buffer_append(rows, numbers, sizeof(numbers));
    row_put_bytes(rows, chunk->body);
    flush_if_full(clickhouse_of(base));
}

static void add_batch(struct store *base, const struct store_batch *batch, const struct identity *identity)
{
    const struct batch_header *header = &batch->header;

    const struct sender sender = sender_of(batch, identity->device);
    const struct stretch stretch = stretch_of(batch);
    WireBytes body = wire_bytes(batch->bytes, batch_bytes(header));
    if (batch_is_table(header)) {
        const struct table_chunk chunk = table_chunk_of(batch);
        clickhouse_add_chunk(base, &sender, &chunk);
    }
    clickhouse_add(base, &sender, &stretch, wire_bytes(batch->coverage.bytes, batch->coverage.size),
                   batch_is_table(header) ? (WireBytes){0} : body);
}

/* 1 if it is new, and it is then known; 0 if it is there or has expired; or -EEXIST. */
static int admit(struct clickhouse_write *write, const struct batch_header *header)
{
    const struct identity identity = identity_of(header);
    const struct buffer *stretches = stretches_of(write, identity);
    struct knowledge *known = knowledge_of(write, &identity);
    if (known->stored)
        return known->checksum == header->checksum ? 0 : -EEXIST;
    const int64_t *ends = BUFFER_ITEMS(stretches, int64_t);
    for (size_t i = 0; i < BUFFER_COUNT(stretches, int64_t); i += 2)
        if (ends[i] <= identity.sequence && identity.sequence <= ends[i + 1])
            return 0;
    *known = (struct knowledge){true, header->checksum};
    return 1;
}

int clickhouse_put(struct store *base, const struct store_batch *batches, size_t count)
{
    struct clickhouse *store = clickhouse_of(base);
    for (size_t i = 0; i < count; i++)
        clickhouse_expect(base, &batches[i].header);
    look_up(store);
    for (size_t i = 0; i < count; i++)
        look_up_hours(store, &batches[i]);
    bool *fresh = must_allocate(count, sizeof(*fresh));
    int stored = 0;
    for (size_t i = 0; i < count && stored >= 0; i++) {
        int result = admit(&store->write, &batches[i].header);
        fresh[i] = result > 0;
        stored = result < 0 ? result : stored + result;
    }
    for (size_t i = 0; i < count; i++) {
        const struct identity identity = identity_of(&batches[i].header);
        if (fresh[i] && stored < 0)
            knowledge_of(&store->write, &identity)->stored = false;
        else if (fresh[i])
            add_batch(base, &batches[i], &identity);
    }
    free(fresh);
    return stored;
}

void clickhouse_end_write(struct store *base, bool commit)
{
    struct clickhouse *store = clickhouse_of(base);
    struct clickhouse_write *write = &store->write;
    if (commit)
        flush(store);
    else
        dictionary_free(&store->sent_words);
    for (uint32_t i = 0; i < dictionary_count(&write->stretches); i++)
        buffer_free(dictionary_value(&write->stretches, i));
    dictionary_free(&write->stretches);
    dictionary_free(&write->known);
    dictionary_free(&write->rolled_runs);
    dictionary_free(&write->days);
    buffer_free(&write->words);
    buffer_free(&write->chunks);
    buffer_free(&write->batches);
    write->looked_up = 0;
}
