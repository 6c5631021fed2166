#include "tests/bench/variety.h"

#include <stdlib.h>
#include <zstd.h>

#include "collector/decode/unpack.h"
#include "collector/model/profile_merge.h"
#include "common/hash.h"

struct pool {
    struct profile_merge merge;
    struct buffer samples; /* each one's row */
    struct buffer sizes;   /* of the real batches */
    uint64_t draws;
};

static uint64_t draw(struct pool *pool, uint64_t limit)
{
    return hash_word(hash_word(0, ++pool->draws), 1) % limit;
}

static void fill(struct pool *pool, const struct buffer *file)
{
    struct unpacker unpacker = {0};
    struct unpacked batch;
    struct error error;
    for (size_t at = 0; unpack(&unpacker, file->bytes + at, file->size - at, &batch, &error) == 0;
         at += batch_bytes(&batch.header)) {
        if (batch.header.class != BATCH_MEASUREMENTS || !batch.header.items)
            continue;
        profile_merge_add(&pool->merge, batch.body->profile, MERGE_SAMPLES, 0);
        *BUFFER_PUSH(&pool->sizes, uint32_t) = batch.header.items;
    }
    for (uint32_t row = 0; row < dictionary_count(&pool->merge.rows); row++)
        for (uint64_t left = profile_merge_counts(&pool->merge, row).samples; left; left--)
            *BUFFER_PUSH(&pool->samples, uint32_t) = row;
    unpacker_free(&unpacker);
}

static uint32_t moved(struct pool *pool, uint32_t stack)
{
    const struct merged_frame leaf = *profile_merge_leaf(&pool->merge, stack);
    return profile_merge_call(&pool->merge, leaf.caller, leaf.module, leaf.offset + 4 * (1 + draw(pool, 2)));
}

/* Takes the first part, which is all that there is unless the file mixes events. */
static bool encode(void *context, const WireProfile *part, int64_t time_ns)
{
    (void)time_ns;
    struct variant *variant = context;
    WireBatch body = WIRE_INIT(BATCH);
    body.profile = (WireProfile *)part;
    size_t size = protobuf_c_message_get_packed_size(&body.base);
    uint8_t *encoded = must_allocate(size, 1);
    protobuf_c_message_pack(&body.base, encoded);
    void *deflated = buffer_extend(&variant->deflated, ZSTD_compressBound(size));
    variant->deflated.size = ZSTD_compress(deflated, ZSTD_compressBound(size), encoded, size, 3);
    variant->inflated_bytes = (uint32_t)size;
    variant->rows = (uint32_t)part->n_row_samples;
    for (size_t i = 0; i < part->n_row_samples; i++)
        variant->samples += part->row_samples[i];
    free(encoded);
    return false;
}

void variety_make(struct buffer *variants, const struct buffer *file, size_t count)
{
    struct pool pool = {0};
    profile_merge_init(&pool.merge);
    fill(&pool, file);
    struct dictionary rows = pool.merge.rows;
    pool.merge.rows = (struct dictionary){.value_size = rows.value_size};
    for (size_t i = 0; i < count && pool.sizes.size; i++) {
        for (uint32_t left = BUFFER_ITEMS(&pool.sizes, uint32_t)[i % BUFFER_COUNT(&pool.sizes, uint32_t)];
             left; left--) {
            uint32_t number =
                BUFFER_ITEMS(&pool.samples, uint32_t)[draw(&pool, BUFFER_COUNT(&pool.samples, uint32_t))];
            struct merged_row row = *(const struct merged_row *)dictionary_key(&rows, number);
            uint32_t *stack = row.kernel_stack ? &row.kernel_stack : &row.user_stack;
            if (*stack && draw(&pool, 20) == 0)
                *stack = moved(&pool, *stack);
            profile_merge_row(&pool.merge, &row, &(struct sample_counts){.samples = 1, .weight = 10000000});
        }
        profile_merge_parts(&pool.merge, encode, BUFFER_PUSH(variants, struct variant));
        dictionary_free(&pool.merge.rows);
    }
    dictionary_free(&rows);
    profile_merge_free(&pool.merge);
    buffer_free(&pool.samples);
    buffer_free(&pool.sizes);
}
