/* Cuts the profile in hand at a time that has passed. */
#include "agent/pipeline/pipeline.h"

static int64_t logged_ns(const struct logged_sample *sample, int64_t now_ns)
{
    return (now_ns / NS_PER_MS - (int32_t)((uint32_t)(now_ns / NS_PER_MS) - sample->time_ms)) * NS_PER_MS;
}

/* Adds the samples from that time on, or takes them away. */
static void count_later(struct pipeline *pipeline, int64_t time_ns, int sign)
{
    struct profile *profile = &pipeline->profile;
    const struct sample_log *log = &pipeline->log;
    for (const struct logged_sample *sample = log->samples;
         sample < log->samples + LESSER(log->count, log->capacity); sample++) {
        if (logged_ns(sample, time_ns) < time_ns)
            continue;
        profile->samples[sample->row] += (uint32_t)sign;
        profile->weights[sample->row] += (uint64_t)((int64_t)sign * sample->weight);
        profile->total += (uint32_t)sign;
    }
}

/* The log does not have what samples have read, so such a profile is cut at its end. */
int64_t pipeline_split(struct pipeline *pipeline, int64_t time_ns, int64_t now_ns)
{
    struct profile *profile = &pipeline->profile;
    const struct sample_log *log = &pipeline->log;
    if (profile->read_count) {
        pipeline_seal(pipeline, now_ns, NULL);
        return now_ns;
    }
    if (log->count > log->capacity)
        time_ns = GREATER(time_ns, logged_ns(&log->samples[log->count % log->capacity], now_ns) + NS_PER_MS);
    if (time_ns <= pipeline->profile_start_ns)
        return pipeline->profile_start_ns;
    count_later(pipeline, time_ns, -1);
    pipeline_balance(pipeline);
    SINK_CALL(pipeline->sink, take_profile, profile, (struct time_span){pipeline->profile_start_ns, time_ns},
              NULL);
    /* A row that has only later samples keeps the weight that losses have given it. */
    for (uint32_t row = 0; row < profile->rows.count; row++) {
        profile->weights[row] = profile->samples[row] ? 0 : profile->weights[row];
        profile->samples[row] = 0;
    }
    for (uint32_t i = 0; i < profile->stream_count; i++)
        profile->streams[i].lost_ns = 0;
    for (uint32_t i = 0; i < profile->stream_count * pipeline->cpus; i++)
        pipeline->recent[i].count = 0;
    profile->total = 0;
    count_later(pipeline, time_ns, 1);
    return pipeline->profile_start_ns = time_ns;
}
