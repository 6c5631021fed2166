#include "agent/sampler/governor.h"

#define WINDOW_NS (1900 * NS_PER_MS)
#define NO_READING UINT64_MAX

void governor_start(struct governor *governor, uint32_t limit_ppm, uint32_t divisor_max)
{
    *governor = (struct governor){limit_ppm, 1, divisor_max, .last_ppm = NO_READING};
}

bool governor_due(const struct governor *governor, int64_t now_ns)
{
    return governor->limit_ppm && now_ns - governor->window_ns >= WINDOW_NS;
}

/* Two windows in a row must agree, so that one seal or one burst moves nothing. The rate is doubled only if
 * twice the cost would be well within the limit. */
static uint32_t choose(const struct governor *governor, uint64_t cost_ppm)
{
    uint32_t divisor = governor->divisor;
    uint64_t least_ppm = LESSER(cost_ppm, governor->last_ppm);
    for (; least_ppm > governor->limit_ppm && 2 * divisor <= governor->divisor_max; least_ppm /= 2)
        divisor *= 2;
    for (uint64_t most_ppm = GREATER(cost_ppm, governor->last_ppm);
         divisor > 1 && most_ppm * 5 < (uint64_t)governor->limit_ppm * 2; most_ppm *= 2)
        divisor /= 2;
    return divisor;
}

bool governor_judge(struct governor *governor, int64_t now_ns, uint64_t cpu_ns)
{
    int64_t span_ns = now_ns - governor->window_ns;
    uint64_t cost_ppm = (cpu_ns - LESSER(governor->window_cpu_ns + governor->excused_ns, cpu_ns)) /
                        (uint64_t)(span_ns / NS_PER_MS);
    uint32_t before = governor->divisor;
    governor->lowered_ns += before > 1 ? span_ns : 0;
    if (governor->last_ppm != NO_READING)
        governor->divisor = choose(governor, cost_ppm);
    governor->last_ppm = governor->window_ns && governor->divisor == before ? cost_ppm : NO_READING;
    governor->excused_ns = 0;
    governor->window_ns = now_ns;
    governor->window_cpu_ns = cpu_ns;
    return governor->divisor != before;
}
