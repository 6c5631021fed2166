/* Has the database add samples up, and turns its words back into profiles. */
#include <stdlib.h>

#include "collector/clickhouse/words.h"
#include "collector/store/scan.h"

enum {
    WORDS_AT_ONCE = 10000,
    RUNS_AT_ONCE = 2000,
};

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
    int64_t device;
    int64_t time_ns;
    uint64_t words[WORD_COLUMNS];
    uint32_t cpu;
    struct sample_counts counts;
};

static struct summed_row read_row(struct cursor *rows)
{
    struct summed_row row = {.device = row_number(rows)};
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

static void give_rows(struct reading *reading, struct cursor rows, const struct scan *scan)
{
    while (clickhouse_more(reading->store, &rows)) {
        struct summed_row row = read_row(&rows);
        struct cursor ahead = rows;
        merge_row(reading, &row);
        if (reading->store->base.failed ||
            (rows.left && profile_merge_bytes(&reading->merge) < STORE_MERGE_BYTES_MAX &&
             row_number(&ahead) == row.device))
            continue;
        scan_give_sum(scan, &reading->merge, (uint32_t)row.device);
        reading->round++;
    }
}

/* One range of each of some runs, as SQL. */
struct pass {
    struct run_list runs;
    struct buffer firsts;
    struct buffer lasts;
    struct buffer devices;
    int64_t least_version; /* rows that have come since their time was read must not count */
};

static void sum_pass(struct clickhouse *store, struct pass *pass, const struct store_selection *selection,
                     const struct scan *scan)
{
    struct buffer range = {0};
    struct buffer answer = {0};
    clickhouse_print_range(store, &range, selection->from_ns, selection->to_ns);
    const char *position = run_list_position(&pass->runs);
    struct cursor rows = clickhouse_query(
        store, &answer,
        "SELECT toInt64(arrayElement([?s], ?s)) AS box, intDiv(end_ns, ?i) * ?i AS step, a_kind, "
        "a_task,"
        " ?s AS upper_stack, a_kernel_stack, a_cpu, sum(a_samples), sum(a_weight), sumForEach(a_reads)"
        " FROM #.batches@ FINAL ARRAY JOIN kind AS a_kind, task AS a_task, user_stack AS a_user_stack,"
        " kernel_stack AS a_kernel_stack, cpu AS a_cpu, samples AS a_samples, weight AS a_weight, reads AS "
        "a_reads"
        " PREWHERE sequence >= arrayElement([?s], ?s) AND sequence <= arrayElement([?s], ?s)"
        " WHERE ?s AND audit = 0 AND first >= 0 AND version >= ?i AND ?s"
        " GROUP BY box, step, a_kind, a_task, upper_stack, a_kernel_stack, a_cpu ?s",
        buffer_text(&pass->devices), position, GREATER(scan->step_ns, 1), scan->step_ns,
        scan->no_user_stacks ? "a_kind * 0" : "a_user_stack", buffer_text(&pass->firsts), position,
        buffer_text(&pass->lasts), position, run_list_condition(&pass->runs), pass->least_version,
        buffer_text(&range), scan->by_device ? "ORDER BY box" : "");
    struct reading reading = {.store = store, .words.value_size = sizeof(struct word), .round = 1};
    profile_merge_init(&reading.merge);
    fetch_all_words(&reading, rows);
    give_rows(&reading, rows, scan);
    profile_merge_free(&reading.merge);
    dictionary_free(&reading.words);
    buffer_free(&reading.bytes);
    buffer_free(&range);
    buffer_free(&answer);
}

/* A run has several ranges only if its labels have changed back and forth. Each pass takes the next of each
 * run. */
void clickhouse_sums(struct store *base, const struct row_range *ranges, size_t count,
                     const struct store_selection *selection, const struct scan *scan)
{
    struct clickhouse *store = clickhouse_of(base);
    bool *is_done = must_allocate(count, sizeof(*is_done));
    for (size_t next = 0; next < count && !base->failed;) {
        struct pass pass = {.least_version = INT64_MAX};
        const struct run *last = NULL;
        for (size_t i = next; i < count && pass.runs.count < RUNS_AT_ONCE; i++) {
            if (is_done[i] || ranges[i].run == last)
                continue;
            is_done[i] = true;
            last = ranges[i].run;
            run_list_add(store, &pass.runs, last);
            clickhouse_print_item(&pass.firsts, ranges[i].first);
            clickhouse_print_item(&pass.lasts, ranges[i].last);
            clickhouse_print_item(&pass.devices, scan->by_device ? last->device_number : 0);
            pass.least_version = LESSER(pass.least_version, ranges[i].least_place);
        }
        sum_pass(store, &pass, selection, scan);
        run_list_free(&pass.runs);
        buffer_free(&pass.firsts);
        buffer_free(&pass.lasts);
        buffer_free(&pass.devices);
        while (next < count && is_done[next])
            next++;
    }
    free(is_done);
}
