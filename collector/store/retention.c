#include "collector/store/retention.h"

#include <stdlib.h>

#include "collector/store/backend.h"

#define HOUR_NS (3600 * NS_PER_S)

int64_t retention_before_ns(const struct store_policy *policy, int64_t now_ns)
{
    return policy->retention_ns ? now_ns - policy->retention_ns : INT64_MIN;
}

/* A measurement may be a day's roll-up, and its first batch began before that day did. */
int64_t retention_counted_from_ns(int64_t measured_ns)
{
    return measured_ns == INT64_MAX ? INT64_MAX : time_floor(measured_ns, STORE_DAY_NS) - HOUR_NS;
}

int64_t retention_audit_before_ns(const struct store_policy *policy, int64_t now_ns, int64_t measured_ns)
{
    if (!policy->audit_retention_ns)
        return INT64_MIN;
    return LESSER(now_ns - policy->audit_retention_ns, retention_counted_from_ns(measured_ns));
}

static void forget_oldest_setting(struct clock_watch *watch)
{
    struct clock_setting *settings = watch->settings;
    settings[1].boot_ns = LESSER(settings[0].boot_ns, settings[1].boot_ns);
    memmove(settings, settings + 1, --watch->count * sizeof(*settings));
}

int64_t clock_watch_read(struct clock_watch *watch, int64_t wall_ns, int64_t uptime_ns)
{
    struct clock_setting now = {wall_ns - uptime_ns, uptime_ns};
    int64_t leap_ns = watch->count ? now.boot_ns - watch->settings[watch->count - 1].boot_ns : 0;
    if (watch->count && llabs(leap_ns) < HOUR_NS) {
        watch->settings[watch->count - 1] = now;
        return 0;
    }
    if (watch->count == COUNT_OF(watch->settings))
        forget_oldest_setting(watch);
    watch->settings[watch->count++] = now;
    return leap_ns;
}

static int64_t lengthened_ns(const struct clock_watch *watch, int64_t age_ns)
{
    int64_t doubt_ns = 0;
    for (size_t i = 0; i + 1 < watch->count; i++) {
        const struct clock_setting *present = &watch->settings[watch->count - 1];
        if (present->until_ns - watch->settings[i].until_ns < age_ns)
            doubt_ns = GREATER(doubt_ns, present->boot_ns - watch->settings[i].boot_ns);
    }
    return capped_sum(age_ns, doubt_ns);
}

struct store_policy clock_watch_policy(const struct clock_watch *watch, struct store_policy policy)
{
    policy.detail_ns = lengthened_ns(watch, policy.detail_ns);
    policy.retention_ns = lengthened_ns(watch, policy.retention_ns);
    policy.audit_retention_ns = lengthened_ns(watch, policy.audit_retention_ns);
    return policy;
}
