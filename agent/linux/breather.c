#include "agent/linux/breather.h"

#include "common/clock.h"

#define SLICE_NS 200000
#define REST_NS 300000
#define WAY_NS (2 * NS_PER_MS)
/* After one wake-up. A sleep may take far longer on a crowded box, or without fine timers. */
#define RESTED_MAX_NS (30 * NS_PER_MS)

static struct {
    bool (*may_rest)(const void *context);
    const void *context;
    bool is_alone;
    int64_t slice_end_ns;
    int64_t rested_ns;
} breather;

void breather_set_cpus(unsigned count)
{
    breather.is_alone = count == 1;
}

void breather_start(bool (*may_rest)(const void *context), const void *context)
{
    breather.may_rest = breather.is_alone ? may_rest : NULL;
    breather.context = context;
    breather_wake();
}

void breather_wake(void)
{
    if (!breather.may_rest)
        return;
    breather.slice_end_ns = monotonic_ns() + SLICE_NS;
    breather.rested_ns = 0;
}

bool breather_is_at_ease(void)
{
    return breather.may_rest && breather.rested_ns < RESTED_MAX_NS && breather.may_rest(breather.context);
}

static void rest(long length_ns, bool in_any_case)
{
    int64_t before_ns = breather.may_rest ? monotonic_ns() : 0;
    if (!breather.may_rest || (!in_any_case && before_ns < breather.slice_end_ns))
        return;
    bool sleeps = breather_is_at_ease();
    if (sleeps)
        nanosleep(&(struct timespec){.tv_nsec = length_ns}, NULL);
    int64_t after_ns = sleeps ? monotonic_ns() : before_ns;
    breather.slice_end_ns = after_ns + SLICE_NS;
    breather.rested_ns += after_ns - before_ns;
}

void breather_pause(void)
{
    rest(REST_NS, false);
}

void breather_give_way(void)
{
    rest(WAY_NS, true);
}
