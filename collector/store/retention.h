/* What is old, for every kind of store, and what takes its place.
 *
 * A batch is old by its own date and no other's. Dates need not rise along a sequence, since any clock may
 * have been wrong, so an old batch says nothing of those before it, and a recent one shields none after it.
 *
 * What is deleted leaves a mark, so that it neither shows as missing nor is stored again. Marks with no
 * stored batch between them become one. */
#pragma once

#include "collector/store/store.h"

/* Measurements that are dated before this are old. */
int64_t retention_before_ns(const struct store_policy *policy, int64_t now_ns);

/* The same for the other classes, given the date of the oldest measurement that stays, or INT64_MAX. */
int64_t retention_audit_before_ns(const struct store_policy *policy, int64_t now_ns, int64_t measured_ns);

/* No limit takes events from this date on, since the totals of that measurement may count them. */
int64_t retention_counted_from_ns(int64_t measured_ns);

/* Whether work that was last done at `done_ns` is due again. It is if the clock has gone back since. */
static inline bool retention_is_due(int64_t done_ns, int64_t every_ns, int64_t now_ns)
{
    return now_ns < done_ns || now_ns - done_ns >= every_ns;
}

/* Watches the collector's own clock. When that leaps ahead, either it is wrong now, or it was wrong when it
 * dated what is stored. Neither makes anything older, so an age is told by the earliest setting that the
 * clock has had within that age. Zero-initialised, it believes the first reading. */
struct clock_watch {
    struct clock_setting {
        int64_t boot_ns;  /* the time of day at boot, by this setting */
        int64_t until_ns; /* the time since boot at which it was last read */
    } settings[16];       /* the last is the present one */
    size_t count;
};

/* Returns how far the clock has leapt since the last reading, or 0 if that is under an hour. */
int64_t clock_watch_read(struct clock_watch *watch, int64_t wall_ns, int64_t uptime_ns);

/* The policy with its ages lengthened by as much as the clock is in doubt. */
struct store_policy clock_watch_policy(const struct clock_watch *watch, struct store_policy policy);
