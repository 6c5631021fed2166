#include "agent/sources/governor.h"

#define WINDOW_NS (1900 * NS_PER_MS)
#define NO_READING UINT64_MAX
#define TABLES_CREDIT_NS (15 * NS_PER_S) /* a small box's kernel and libraries take less */

enum {
    RECORDS_PER_SAMPLE = 16, /* that cost about the same as one that is unwound */
    RATION_LEAST = 256,
    RING_RATION_LEAST = 32,
    CALM_WINDOWS = 2,
    /* Of debt, in milliseconds at the limit. */
    DEBT_TOLERATED_MS = 10 * 1000,
    DEBT_MAX_MS = 300 * 1000,
};

struct window {
    uint64_t cost_ppm;
    uint64_t followed_hz;
    uint64_t offered_hz;
    bool records_dominate;
};

void governor_start(struct governor *governor, uint32_t limit_ppm, uint32_t divisor_max)
{
    *governor = (struct governor){limit_ppm, 1, divisor_max, .last_ppm = NO_READING,
                                  .tables_credit_ns = TABLES_CREDIT_NS};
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

/* What is saved under the limit pays off the debt first, and then earns the credit for tables back. */
static struct window settle_window(struct governor *governor, int64_t span_ns, uint64_t cpu_ns)
{
    const struct governed_work *work = &governor->work;
    uint64_t span_ms = (uint64_t)(span_ns / NS_PER_MS);
    uint64_t tables_ns = LESSER(work->tables_ns, (uint64_t)GREATER(governor->tables_credit_ns, 0));
    uint64_t cost_ns = cpu_ns - LESSER(governor->window_cpu_ns + work->excused_ns + tables_ns, cpu_ns);
    struct window window = {
        .cost_ppm = cost_ns / span_ms,
        .followed_hz = work->records_followed * 1000 / span_ms,
        .offered_hz = (work->records_followed + work->records_lost) * 1000 / span_ms,
    };
    /* Once a storm is losing records anyway, a few more are a smaller loss than half of the samples. */
    bool in_storm = governor->ration && work->records_lost && window.followed_hz > 4 * RATION_LEAST;
    bool outnumber = work->records_followed > RECORDS_PER_SAMPLE * work->samples;
    window.records_dominate = in_storm || (outnumber && window.followed_hz > RATION_LEAST);

    int64_t excess_ns = (int64_t)cost_ns - (int64_t)(span_ms * governor->limit_ppm);
    int64_t balance_ns = governor->debt_ns + (window.records_dominate ? excess_ns : LESSER(excess_ns, 0));
    int64_t credit_ns = governor->tables_credit_ns - (int64_t)tables_ns - LESSER(balance_ns, 0);
    if (tables_ns < work->tables_ns)
        credit_ns -= GREATER(excess_ns, 0);
    governor->debt_ns = LESSER(GREATER(balance_ns, 0), (int64_t)governor->limit_ppm * DEBT_MAX_MS);
    governor->tables_credit_ns = GREATER(LESSER(credit_ns, TABLES_CREDIT_NS), -TABLES_CREDIT_NS);
    return window;
}

/* The debt catches a storm that pauses in every other window. */
static bool must_ration(const struct governor *governor, const struct window *window)
{
    bool lasting = governor->last_ppm != NO_READING && governor->last_ppm > governor->limit_ppm;
    bool indebted = governor->debt_ns > (int64_t)governor->limit_ppm * DEBT_TOLERATED_MS;
    return window->records_dominate && window->cost_ppm > governor->limit_ppm && (lasting || indebted) &&
           governor->ration != RATION_LEAST;
}

/* Records get half of the limit, as if the whole cost were theirs. */
static void cut_ration(struct governor *governor, const struct window *window)
{
    uint64_t affordable_hz = window->followed_hz * governor->limit_ppm / 2 / window->cost_ppm;
    uint32_t most = governor->ration ? governor->ration / 2 : UINT32_MAX;
    uint32_t ration = (uint32_t)GREATER(LESSER(affordable_hz, most), RATION_LEAST);
    if (!governor->ration)
        governor->affordable_hz = ration;
    governor->ration = ration;
}

/* A low cost alone says nothing, since a record that is left out costs next to nothing. */
static bool could_follow_all(const struct governor *governor, const struct window *window)
{
    uint64_t whole_ppm = window->cost_ppm * window->offered_hz / GREATER(window->followed_hz, 1);
    return window->offered_hz <= governor->affordable_hz || whole_ppm * 5 < (uint64_t)governor->limit_ppm * 4;
}

bool governor_judge(struct governor *governor, int64_t now_ns, uint64_t cpu_ns)
{
    int64_t span_ns = now_ns - governor->window_ns;
    struct window window = settle_window(governor, span_ns, cpu_ns);
    uint32_t divisor = governor->divisor;
    uint32_t ration = governor->ration;
    governor->lowered_ns += divisor > 1 ? span_ns : 0;
    governor->rationed_ns += ration ? span_ns : 0;
    governor->calm_windows = could_follow_all(governor, &window) ? governor->calm_windows + 1 : 0;

    if (must_ration(governor, &window))
        cut_ration(governor, &window);
    else if (ration && governor->calm_windows >= CALM_WINDOWS && !governor->debt_ns)
        governor->ration = 0;
    else if (governor->last_ppm != NO_READING)
        governor->divisor = choose(governor, window.cost_ppm);

    bool changed = governor->divisor != divisor || governor->ration != ration;
    governor->last_ppm = governor->window_ns && !changed ? window.cost_ppm : NO_READING;
    governor->work = (struct governed_work){0};
    governor->window_ns = now_ns;
    governor->window_cpu_ns = cpu_ns;
    return changed;
}

bool governor_allows_tables(const struct governor *governor)
{
    return !governor->limit_ppm || (int64_t)governor->work.tables_ns < governor->tables_credit_ns;
}

uint32_t governor_ring_ration(const struct governor *governor, int64_t span_ns, unsigned rings)
{
    uint64_t span_ms = (uint64_t)LESSER(span_ns / NS_PER_MS, UINT16_MAX);
    uint64_t records = governor->ration * span_ms / 1000 / rings;
    return governor->ration ? (uint32_t)LESSER(GREATER(records, RING_RATION_LEAST), UINT32_MAX) : 0;
}
