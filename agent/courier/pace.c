#include "agent/courier/pace.h"

#include "common/hash.h"

#define BACKOFF_FIRST_NS (500 * NS_PER_MS)
#define BACKOFF_LONGEST_NS (30 * NS_PER_S)
#define BACKOFF_HURRIED_NS (200 * NS_PER_MS)
#define RETRY_AFTER_LONGEST_S 3600
/* One failed attempt is not worth a write to flash. Nor is a collector that slows a backlog down, for which
 * fresh batches should not have to go to the back of the line. */
#define GRACE_NS NS_PER_S
#define SHED_GRACE_NS (30 * NS_PER_S)

/* Jitter spreads out a fleet that lost its collector all at once. No two boxes' clocks agree to the
 * nanosecond. */
static int64_t up_to(int64_t most_ns, int64_t now_ns)
{
    return (int64_t)(hash_word(0, (uint64_t)now_ns) % (uint64_t)(most_ns + 1));
}

void pace_fail(struct pace *pace, int64_t now_ns, uint32_t retry_after_s, bool shed)
{
    int64_t asked_ns = LESSER(retry_after_s, RETRY_AFTER_LONGEST_S) * NS_PER_S;
    pace->asked_ns = now_ns + asked_ns;
    pace->backoff_ns = LESSER(GREATER(2 * pace->backoff_ns, BACKOFF_FIRST_NS), BACKOFF_LONGEST_NS);
    int64_t wait_ns = pace->backoff_ns / 2 + up_to((pace->backoff_ns + asked_ns) / 2, now_ns);
    pace->retry_ns = pace->asked_ns + (pace->hurried ? BACKOFF_HURRIED_NS : wait_ns);
    int64_t outage_ns = now_ns + (shed ? SHED_GRACE_NS : GRACE_NS);
    if (!pace->outage_ns || outage_ns < pace->outage_ns)
        pace->outage_ns = outage_ns;
}

void pace_succeed(struct pace *pace)
{
    pace->backoff_ns = pace->outage_ns = 0;
}

void pace_charge(struct pace *pace, int64_t began_ns, uint64_t bytes, uint64_t bytes_per_s)
{
    if (bytes_per_s)
        pace->paid_ns = GREATER(pace->paid_ns, began_ns) + (int64_t)(bytes * NS_PER_S / bytes_per_s);
}

void pace_hurry(struct pace *pace)
{
    pace->hurried = true;
    pace->retry_ns = pace->asked_ns;
}

void pace_forgive(struct pace *pace)
{
    *pace = (struct pace){.outage_ns = pace->outage_ns, .hurried = pace->hurried};
}

int64_t pace_next_ns(const struct pace *pace)
{
    return GREATER(pace->retry_ns, pace->paid_ns);
}

bool pace_is_down(const struct pace *pace, int64_t now_ns)
{
    return pace->outage_ns && (pace->hurried || now_ns >= pace->outage_ns);
}
