/* A CPU whose ring is full goes on working. What the kernel loses is given, as weight, to that CPU's last
 * samples, which are most often of the very task that kept the agent from reading. The profile says for how
 * long that was. */
#pragma once

#include "agent/pipeline/aggregate/profile.h"

enum {
    LOST_TIME_SAMPLES = 32
};

struct recent_samples {
    uint64_t batch;   /* whose profile the rows are of */
    uint64_t time_ns; /* these two are of the last */
    uint64_t period;
    uint32_t count;
    uint16_t rows[LOST_TIME_SAMPLES];
};

/* `batch` is any number that changes whenever the profile is cleared. */
static inline void lost_time_note_sample(struct recent_samples *recent, const struct profile *profile,
                                         uint64_t batch, const struct record *record, uint64_t period)
{
    recent->count = recent->batch == batch ? recent->count : 0;
    recent->rows[recent->count++ % LOST_TIME_SAMPLES] = (uint16_t)profile->last_row;
    recent->batch = batch;
    recent->time_ns = record->time_ns;
    recent->period = period;
}

void lost_time_weigh(const struct recent_samples *recent, struct profile *profile, uint64_t batch,
                     const struct record *loss);
