/* Remembers the row that a sample went to. Between two sideband records the same thread at the same addresses
 * goes to the same row, and most samples of a large capture are such repeats. */
#pragma once

#include "agent/pipeline/pipeline.h"
#include "common/hash.h"

enum {
    MEMO_SAMPLES = 2048
};

struct remembered_sample {
    uint64_t digest;
    uint32_t row;
    bool unattributed;
};

/* As pipeline_take, for a sample that has nothing to tell beyond its call chain. The memo
 * has MEMO_SAMPLES. */
static inline void sample_memo_take(struct remembered_sample *memo, struct pipeline *pipeline,
                                    const struct record *record)
{
    const struct sample_record *sample = &record->sample;
    struct profile *profile = &pipeline->profile;
    uint64_t digest = hash_word(hash_word(0, (uint64_t)record->pid << 32 | record->tid), sample->cgroup_id);
    digest = hash_word(digest, (uint64_t)record->cpu << 32 | (uint32_t)record->stream << 16 |
                                   sample->kernel.count << 8 | sample->user.count);
    for (size_t i = 0; i < sample->kernel.count; i++)
        digest = hash_word(digest, call_chain_at(sample->kernel, i));
    for (size_t i = 0; i < sample->user.count; i++)
        digest = hash_word(digest, call_chain_at(sample->user, i));

    struct remembered_sample *known = &memo[(digest >> 32) % MEMO_SAMPLES];
    if (known->digest == (digest ^ ~profile->generation) &&
        profile_add_again(profile, known->row, sample->period)) {
        pipeline->attributor.unattributed += known->unattributed;
        return;
    }
    uint64_t unattributed = pipeline->attributor.unattributed;
    pipeline_take(pipeline, record);
    *known = (struct remembered_sample){digest ^ ~profile->generation, profile->last_row,
                                        pipeline->attributor.unattributed != unattributed};
}
