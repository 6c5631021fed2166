/* Writes a batch's samples as words.h describes. */
#include <gnutls/crypto.h>
#include <stdlib.h>

#include "collector/clickhouse/words.h"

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
        struct sample_counts counts = profile_merge_counts(merge, i);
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

void clickhouse_put_samples(struct clickhouse *store, const struct sender *sender,
                            const struct stretch *stretch, WireBytes body, int64_t day)
{
    struct spelling spelling = {.store = store, .day = day};
    struct profile_merge *merge = &spelling.merge;
    profile_merge_init(merge);
    while (body.len && !store->base.failed) {
        const WireBatch *batch = store_unpack(&store->base, sender->host, stretch, &body, unpack);
        if (batch && batch->profile)
            profile_merge_add(merge, batch->profile, MERGE_SAMPLES, 0);
    }
    spelling.modules = add_messages(&spelling, &merge->modules);
    spelling.tasks = add_messages(&spelling, &merge->tasks);
    spelling.kinds = add_messages(&spelling, &merge->kinds);
    spelling.stacks = must_allocate(dictionary_count(&merge->frames) + 1, sizeof(*spelling.stacks));
    put_columns(&spelling, &store->write.batches);
    free(spelling.modules);
    free(spelling.tasks);
    free(spelling.kinds);
    free(spelling.stacks);

    profile_merge_free(merge);
}
