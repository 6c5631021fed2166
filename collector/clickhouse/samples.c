/* Samples, in the form in which the database can add them up. A row refers to its event, its task and its
 * stacks by the first 64 bits of their SHA-256, so collectors agree on numbers without asking one another.
 * These words are encoded messages, but for a stack, which is an array of struct word_frame from the root. */
#include <gnutls/crypto.h>
#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/clickhouse/client.h"

struct word_frame {
    uint64_t module;
    uint64_t offset;
};

enum word_column {
    KIND,
    TASK,
    USER_STACK,
    KERNEL_STACK,
    WORD_COLUMNS
};

enum {
    WORDS_AT_ONCE = 10000
};

/* Writing. */

struct spelling {
    struct clickhouse *store;
    int64_t day;
    struct profile_merge merge;
    uint64_t *modules;
    uint64_t *tasks;
    uint64_t *kinds;
    uint64_t *stacks; /* 0 until it is needed */
};

static uint64_t add_word(const struct spelling *spelling, WireBytes bytes)
{
    uint64_t digest[4];
    gnutls_hash_fast(GNUTLS_DIG_SHA256, bytes.data, bytes.len, digest);
    const uint64_t key[] = {(uint64_t)spelling->day, digest[0] ? digest[0] : 1};
    bool added;
    dictionary_add(&spelling->store->sent_words, key, sizeof(key), &added);
    if (added) {
        struct buffer *rows = &spelling->store->write.words;
        ROW_PUT(rows, uint16_t, key[0]);
        ROW_PUT(rows, uint64_t, key[1]);
        row_put_bytes(rows, bytes);
    }
    return key[1];
}

static uint64_t *add_messages(const struct spelling *spelling, const struct messages *messages)
{
    const struct dictionary *encoded = &messages->encoded;
    uint64_t *ids = must_allocate(dictionary_count(encoded), sizeof(*ids));
    for (uint32_t i = 0; i < dictionary_count(encoded); i++)
        ids[i] = add_word(spelling, wire_bytes(dictionary_key(encoded, i), dictionary_key_size(encoded, i)));
    return ids;
}

static uint64_t add_stack(const struct spelling *spelling, uint32_t stack)
{
    if (!stack || spelling->stacks[stack])
        return spelling->stacks[stack];
    struct word_frame frames[WIRE_STACK_MAX];
    size_t root = WIRE_STACK_MAX;
    for (uint32_t at = stack; at;) {
        const struct merged_frame *frame = profile_merge_leaf(&spelling->merge, at);
        frames[--root] = (struct word_frame){spelling->modules[frame->module], frame->offset};
        at = frame->caller;
    }
    return spelling->stacks[stack] =
               add_word(spelling, wire_bytes(frames + root, (WIRE_STACK_MAX - root) * sizeof(*frames)));
}

static void put_columns(const struct spelling *spelling, struct buffer *out)
{
    const struct profile_merge *merge = &spelling->merge;
    uint32_t count = dictionary_count(&merge->rows);
    struct buffer columns[WORD_COLUMNS + 4] = {0};
    for (uint32_t i = 0; i < count; i++) {
        const struct merged_row *row = dictionary_key(&merge->rows, i);
        const WireProfile *kind = messages_get(&merge->kinds, row->kind);
        struct merged_counts counts = profile_merge_counts(merge, i);
        ROW_PUT(&columns[KIND], uint64_t, spelling->kinds[row->kind]);
        ROW_PUT(&columns[TASK], uint64_t, spelling->tasks[row->task]);
        ROW_PUT(&columns[USER_STACK], uint64_t, add_stack(spelling, row->user_stack));
        ROW_PUT(&columns[KERNEL_STACK], uint64_t, add_stack(spelling, row->kernel_stack));
        ROW_PUT(&columns[WORD_COLUMNS], uint32_t, row->cpu);
        ROW_PUT(&columns[WORD_COLUMNS + 1], uint64_t, counts.samples);
        ROW_PUT(&columns[WORD_COLUMNS + 2], uint64_t, counts.weight);
        row_put_length(&columns[WORD_COLUMNS + 3], kind->n_read_events);
        buffer_append(&columns[WORD_COLUMNS + 3], counts.reads, kind->n_read_events * sizeof(*counts.reads));
    }
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        row_put_length(out, count);
        buffer_append(out, columns[i].bytes, columns[i].size);
        buffer_free(&columns[i]);
    }
}

static bool merge_part(void *context, const struct stored_batch *stored)
{
    struct spelling *spelling = context;
    struct unpacked batch;
    struct error error;
    if (unpack(&spelling->store->unpacker, stored->bytes, stored->size, &batch, &error) < 0)
        store_fail(&spelling->store->base, "%s", error.text);
    else if (batch.body->profile)
        profile_merge_add(&spelling->merge, batch.body->profile, MERGE_SAMPLES, 0);
    return !spelling->store->base.failed;
}

void clickhouse_put_samples(struct clickhouse *store, WireBytes body, int64_t day)
{
    struct spelling spelling = {.store = store, .day = day};
    struct profile_merge *merge = &spelling.merge;
    struct buffer event = {0};
    profile_merge_init(merge);
    visit_parts(body, 0, false, merge_part, &spelling);
    row_put_length(&store->write.batches, dictionary_count(&merge->kinds.encoded));
    for (uint32_t i = 0; i < dictionary_count(&merge->kinds.encoded); i++)
        row_put_bytes(
            &store->write.batches,
            wire_text(box_text(&event, ((const WireProfile *)messages_get(&merge->kinds, i))->event)));
    spelling.modules = add_messages(&spelling, &merge->modules);
    spelling.tasks = add_messages(&spelling, &merge->tasks);
    spelling.kinds = add_messages(&spelling, &merge->kinds);
    spelling.stacks = must_allocate(dictionary_count(&merge->frames) + 1, sizeof(*spelling.stacks));
    put_columns(&spelling, &store->write.batches);
    free(spelling.modules);
    free(spelling.tasks);
    free(spelling.kinds);
    free(spelling.stacks);
    buffer_free(&event);
    profile_merge_free(merge);
}

/* Reading. */

struct word {
    bool found;
    bool is_stack;
    size_t start; /* in `bytes` */
    size_t size;
    uint64_t round; /* of the merge in which it has `number` */
    uint32_t number;
};

struct reading {
    struct clickhouse *store;
    struct dictionary words;
    struct buffer bytes;
    struct profile_merge merge;
    uint64_t round;
};

struct summed_row {
    WireBytes device;
    int64_t time_ns;
    uint64_t words[WORD_COLUMNS];
    uint32_t cpu;
    struct merged_counts counts;
};

static struct summed_row read_row(struct cursor *rows)
{
    struct summed_row row = {.device = row_bytes(rows)};
    row.time_ns = row_number(rows);
    cursor_read(rows, row.words, sizeof(row.words));
    row.cpu = cursor_u32(rows);
    row.counts.samples = cursor_u64(rows);
    row.counts.weight = cursor_u64(rows);
    for (size_t i = 0, count = row_length(rows); i < count; i++)
        row.counts.reads[i % WIRE_READS_MAX] = cursor_u64(rows);
    return row;
}

static struct word *word_for(struct reading *reading, uint64_t id)
{
    return dictionary_entry(&reading->words, &id, sizeof(id), NULL);
}

static struct cursor bytes_of(const struct reading *reading, const struct word *word)
{
    return cursor_over(word->size ? reading->bytes.bytes + word->start : (const uint8_t *)"", word->size);
}

/* Fetches those from a number on. */
static void fetch_words(struct reading *reading, uint32_t next)
{
    struct buffer ids = {0};
    struct buffer answer = {0};
    for (uint32_t count = dictionary_count(&reading->words); next < count;) {
        ids.size = 0;
        for (size_t i = 0; i < WORDS_AT_ONCE && next < count; i++)
            clickhouse_print(reading->store, &ids, i ? ", ?u" : "?u",
                             *(const uint64_t *)dictionary_key(&reading->words, next++));
        struct cursor rows = clickhouse_query(
            reading->store, &answer, "SELECT id, any(bytes) FROM #.words@ WHERE id IN (?s) GROUP BY id",
            buffer_text(&ids));
        while (clickhouse_more(reading->store, &rows)) {
            struct word *word = word_for(reading, cursor_u64(&rows));
            WireBytes bytes = row_bytes(&rows);
            *word = (struct word){true, word->is_stack, reading->bytes.size, bytes.len, 0, 0};
            buffer_append(&reading->bytes, bytes.data, bytes.len);
        }
    }
    buffer_free(&ids);
    buffer_free(&answer);
}

/* First those that the rows name, and then the modules of their stacks. */
static void fetch_all_words(struct reading *reading, struct cursor rows)
{
    while (clickhouse_more(reading->store, &rows)) {
        struct summed_row row = read_row(&rows);
        for (size_t i = 0; i < WORD_COLUMNS; i++)
            if (row.words[i])
                word_for(reading, row.words[i])->is_stack |= i >= USER_STACK;
    }
    fetch_words(reading, 0);
    uint32_t named = dictionary_count(&reading->words);
    for (uint32_t i = 0; i < named; i++) {
        const struct word word = *(const struct word *)dictionary_value(&reading->words, i);
        for (struct cursor frames = bytes_of(reading, &word); word.is_stack && frames.left;
             cursor_u64(&frames))
            word_for(reading, cursor_u64(&frames));
    }
    fetch_words(reading, named);
}

static void lack(const struct reading *reading)
{
    store_fail(&reading->store->base,
               "the table `words` lacks some of what the batches refer to. Retention may just "
               "have taken them, so try again; otherwise a shard has lost data");
}

/* One word can be two kinds of message, as an empty one is, so `number` is kept only for stacks. */
static uint32_t message_number(struct reading *reading, struct messages *messages, uint64_t id)
{
    const struct word *word = word_for(reading, id);
    struct cursor bytes = bytes_of(reading, word);
    uint32_t number =
        word->found ? messages_add_encoded(messages, wire_bytes(bytes.at, bytes.left)) : INTERN_FULL;
    if (number == INTERN_FULL)
        lack(reading);
    return number;
}

static uint32_t stack_number(struct reading *reading, uint64_t id)
{
    const struct word word = id ? *word_for(reading, id) : (struct word){.round = reading->round};
    if (word.round == reading->round)
        return word.number;
    if (!word.found || word.size > WIRE_STACK_MAX * sizeof(struct word_frame))
        lack(reading);
    uint32_t stack = 0;
    for (struct cursor frames = bytes_of(reading, &word); frames.left;) {
        uint32_t module = message_number(reading, &reading->merge.modules, cursor_u64(&frames));
        stack = profile_merge_call(&reading->merge, stack, module, cursor_u64(&frames));
    }
    word_for(reading, id)->round = reading->round;
    return word_for(reading, id)->number = stack;
}

static void merge_row(struct reading *reading, const struct summed_row *row)
{
    struct merged_row key = {.cpu = row->cpu, .step = profile_merge_step(&reading->merge, row->time_ns)};
    key.kind = message_number(reading, &reading->merge.kinds, row->words[KIND]);
    key.task = message_number(reading, &reading->merge.tasks, row->words[TASK]);
    key.user_stack = stack_number(reading, row->words[USER_STACK]);
    key.kernel_stack = stack_number(reading, row->words[KERNEL_STACK]);
    if (!reading->store->base.failed)
        profile_merge_row(&reading->merge, &key, &row->counts);
}

static void visit_rows(struct reading *reading, struct cursor rows, bool by_device,
                       store_profile_visitor *visit, void *context)
{
    struct buffer device = {0};
    for (bool more = true; more && clickhouse_more(reading->store, &rows);) {
        struct summed_row row = read_row(&rows);
        struct cursor ahead = rows;
        WireBytes next = row_bytes(&ahead);
        merge_row(reading, &row);
        if (reading->store->base.failed ||
            (rows.left && profile_merge_bytes(&reading->merge) < STORE_MERGE_BYTES_MAX &&
             next.len == row.device.len && memcmp(next.data, row.device.data, next.len) == 0))
            continue;
        device.size = 0;
        buffer_append(&device, row.device.data, row.device.len);
        more = visit_merge(&reading->merge, by_device ? buffer_text(&device) : NULL, visit, context);
        reading->round++;
    }
    buffer_free(&device);
}

/* The conditions on `batches` for the measurements of a selection. The caller frees them. */
static struct buffer conditions_of(const struct clickhouse *store, const struct store_selection *selection)
{
    struct buffer sql = {0};
    struct buffer label = {0};
    const char *key;
    json_t *value;
    clickhouse_print_range(store, &sql, selection);
    buffer_print(&sql, " AND audit = 0");
    if (selection->device)
        clickhouse_print(store, &sql, " AND device = ?t", selection->device);
    json_object_foreach (selection->labels, key, value) {
        clickhouse_label(&label, key, value);
        clickhouse_print(store, &sql, " AND has(labels, ?b)", wire_bytes(label.bytes, label.size));
    }
    buffer_free(&label);
    return sql;
}

/* Roll-ups are there only if they were copied in, and are then at most an hour long. */
static struct store_extent extent_of(struct clickhouse *store, const char *conditions)
{
    struct buffer answer = {0};
    struct store_extent extent = {.start_ns = INT64_MAX};
    struct cursor rows = clickhouse_query(
        store, &answer,
        "SELECT count(), min(start_ns), max(end_ns), max(first < sequence) FROM #.batches@ FINAL WHERE ?s",
        conditions);
    if (row_number(&rows)) {
        extent.start_ns = row_number(&rows);
        extent.end_ns = row_number(&rows);
        extent.grain_ns = cursor_u8(&rows) ? 3600 * NS_PER_S : 0;
    }
    buffer_free(&answer);
    return extent;
}

struct store_extent clickhouse_profiles(struct store *base, const struct store_selection *selection,
                                        struct store_cut cut, store_profile_visitor *visit, void *context)
{
    struct clickhouse *store = clickhouse_of(base);
    struct buffer conditions = conditions_of(store, selection);
    struct buffer answer = {0};
    struct cursor rows =
        clickhouse_query(store, &answer,
                         "SELECT ?s AS box, intDiv(end_ns, ?i) * ?i AS step, a_kind, a_task, ?s AS "
                         "upper_stack, a_kernel_stack, a_cpu,"
                         " sum(a_samples), sum(a_weight), sumForEach(a_reads) FROM #.batches@ FINAL"
                         " ARRAY JOIN kind AS a_kind, task AS a_task, user_stack AS a_user_stack, "
                         "kernel_stack AS a_kernel_stack,"
                         " cpu AS a_cpu, samples AS a_samples, weight AS a_weight, reads AS a_reads WHERE ?s"
                         " GROUP BY box, step, a_kind, a_task, upper_stack, a_kernel_stack, a_cpu ?s",
                         cut.by_device ? "device" : "substring(device, 1, 0)", GREATER(cut.step_ns, 1),
                         cut.step_ns, cut.no_user_stacks ? "a_kind * 0" : "a_user_stack",
                         buffer_text(&conditions), cut.by_device ? "ORDER BY box" : "");
    struct reading reading = {.store = store, .words.value_size = sizeof(struct word), .round = 1};
    profile_merge_init(&reading.merge);
    fetch_all_words(&reading, rows);
    visit_rows(&reading, rows, cut.by_device, visit, context);
    struct store_extent extent = extent_of(store, buffer_text(&conditions));
    profile_merge_free(&reading.merge);
    dictionary_free(&reading.words);
    buffer_free(&reading.bytes);
    buffer_free(&conditions);
    buffer_free(&answer);
    return extent;
}

void clickhouse_spans(struct store *base, const struct store_selection *selection, store_span_visitor *visit,
                      void *context)
{
    struct clickhouse *store = clickhouse_of(base);
    struct buffer conditions = conditions_of(store, selection);
    struct buffer answer = {0};
    struct buffer device = {0};
    struct buffer event = {0};
    struct buffer spans = {0};
    struct cursor rows =
        clickhouse_query(store, &answer,
                         "SELECT device, groupArray((start_ns, end_ns)), groupUniqArrayArray(events)"
                         " FROM #.batches@ FINAL WHERE ?s GROUP BY device, run ORDER BY device",
                         buffer_text(&conditions));
    for (bool more = true; more && clickhouse_more(store, &rows);) {
        row_text(&rows, &device);
        spans.size = 0;
        for (size_t count = row_length(&rows); count && !rows.failed; count--) {
            struct store_span *span = BUFFER_PUSH(&spans, struct store_span);
            span->start_ns = row_number(&rows);
            span->end_ns = row_number(&rows);
        }
        for (size_t count = row_length(&rows); count && more; count--)
            more = visit_union(&spans, selection->grain_ns, buffer_text(&device), row_text(&rows, &event),
                               visit, context);
    }
    buffer_free(&conditions);
    buffer_free(&answer);
    buffer_free(&device);
    buffer_free(&event);
    buffer_free(&spans);
}
