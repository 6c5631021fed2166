#include "agent/pipeline/aggregate/lost_time.h"

void lost_time_weigh(const struct recent_samples *recent, struct profile *profile, uint64_t batch,
                     const struct record *loss)
{
    uint32_t count = recent->batch == batch ? LESSER(recent->count, LOST_TIME_SAMPLES) : 0;
    if (recent->time_ns && loss->time_ns > recent->time_ns)
        profile->streams[loss->stream].lost_ns += loss->time_ns - recent->time_ns;
    uint64_t weight = loss->lost * recent->period;
    for (uint32_t i = 0; i < count; i++) {
        profile->weights[recent->rows[i]] += (weight + i) / count;
        profile->period = 0;
    }
}
