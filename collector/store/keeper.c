#include "collector/store/keeper.h"

#include "collector/base/threads.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"

#define REPORT_EVERY_NS (60 * NS_PER_S)

void keeper_report_losses(const struct store_policy *policy, const struct store_tidied *tidied)
{
    if (tidied->evicted || tidied->audit_evicted)
        log_warning("to stay within --max-size %s, the oldest %lld batches of measurements and %lld of audit "
                    "events were deleted; raise it to keep more",
                    units_size(policy->max_bytes).text, (long long)tidied->evicted,
                    (long long)tidied->audit_evicted);
}

/* Returns false once it is to stop. */
static bool rest(struct keeper *keeper, int64_t length_ns)
{
    int64_t until_ns = monotonic_ns() + length_ns;
    pthread_mutex_lock(&keeper->lock);
    if (!keeper->stopping && length_ns)
        wait_until(&keeper->woken, &keeper->lock, until_ns);
    bool stopping = keeper->stopping;
    pthread_mutex_unlock(&keeper->lock);
    return !stopping;
}

static int tidy(struct keeper *keeper, struct store_tidied *tidied, struct error *error)
{
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    int64_t leap_ns = clock_watch_read(&keeper->watch, now_ns, clock_ns(CLOCK_BOOTTIME));
    if (leap_ns > 0)
        log_warning("this machine's clock has leapt %lld hours ahead; nothing is taken to be older for that",
                    (long long)(leap_ns / NS_PER_S / 3600));
    struct store_policy policy = clock_watch_policy(&keeper->watch, keeper->policy);
    return store_tidy(keeper->store, &policy, now_ns, tidied, error);
}

static void *keep(void *context)
{
    struct keeper *keeper = context;
    struct store_tidied tidied = {0};
    int64_t quiet_until_ns = 0;
    int64_t pause_ns = LESSER(keeper->policy.settle_ns, NS_PER_S);
    for (int result = 0; rest(keeper, result > 0 ? 0 : pause_ns);) {
        struct error error;
        result = tidy(keeper, &tidied, &error);
        if (monotonic_ns() < quiet_until_ns || (result >= 0 && !tidied.evicted && !tidied.audit_evicted))
            continue;
        if (result < 0)
            log_error("cannot roll up or delete old data: %s", error.text);
        keeper_report_losses(&keeper->policy, &tidied);
        tidied = (struct store_tidied){0};
        quiet_until_ns = monotonic_ns() + REPORT_EVERY_NS;
    }
    keeper_report_losses(&keeper->policy, &tidied);
    return NULL;
}

int keeper_start(struct keeper *keeper, const struct store_place *place, const struct store_policy *policy,
                 struct error *error)
{
    *keeper = (struct keeper){
        .policy = *policy, .lock = PTHREAD_MUTEX_INITIALIZER, .woken = PTHREAD_COND_INITIALIZER};
    int result = store_open(&keeper->store, place, STORE_TIDY, error);
    if (result < 0)
        return result;
    result = thread_start(&keeper->thread, keep, keeper, error);
    if (result < 0)
        store_close(keeper->store);
    return result;
}

void keeper_stop(struct keeper *keeper)
{
    pthread_mutex_lock(&keeper->lock);
    keeper->stopping = true;
    pthread_cond_signal(&keeper->woken);
    pthread_mutex_unlock(&keeper->lock);
    pthread_join(keeper->thread, NULL);
    store_close(keeper->store);
}
