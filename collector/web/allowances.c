#include "collector/web/allowances.h"

#include <string.h>

enum {
    PRUNE_AT_LEAST = 4096,
    DEVICES_MAX = 200000, /* that are behind at one moment; more are forgiven */
};

void allowances_init(struct allowances *allowances, uint64_t rate_bytes)
{
    *allowances = (struct allowances){.lock = PTHREAD_MUTEX_INITIALIZER,
                                      .rate_bytes = rate_bytes,
                                      .by_device.value_size = sizeof(int64_t),
                                      .prune_at = PRUNE_AT_LEAST};
}

void allowances_free(struct allowances *allowances)
{
    dictionary_free(&allowances->by_device);
}

static int64_t *full_ns_of(struct dictionary *by_device, const struct allowance_key *key)
{
    return dictionary_entry(by_device, key, sizeof(*key), NULL);
}

/* A device whose savings are full needs no entry. */
static void prune(struct allowances *allowances, int64_t now_ns)
{
    struct dictionary *old = &allowances->by_device;
    struct dictionary kept = {.value_size = old->value_size};
    for (uint32_t i = 0; i < dictionary_count(old) && dictionary_count(&kept) < DEVICES_MAX; i++) {
        const int64_t *full_ns = dictionary_value(old, i);
        if (*full_ns > now_ns)
            *full_ns_of(&kept, dictionary_key(old, i)) = *full_ns;
    }
    dictionary_free(old);
    *old = kept;
    allowances->prune_at = GREATER(2 * dictionary_count(old), PRUNE_AT_LEAST);
}

int64_t allowances_wait_ns(struct allowances *allowances, struct allowance_key key, int64_t now_ns)
{
    pthread_mutex_lock(&allowances->lock);
    const int64_t *known = dictionary_find(&allowances->by_device, &key, sizeof(key));
    int64_t full_ns = known ? *known : now_ns;
    pthread_mutex_unlock(&allowances->lock);
    return GREATER(full_ns - now_ns - ALLOWANCE_BURST_S * NS_PER_S, 0);
}

void allowances_charge(struct allowances *allowances, struct allowance_key key,
                       const struct batch_header *header, int64_t now_ns)
{
    if (!allowances->rate_bytes)
        return;
    /* A tiny batch still costs its rows, and one that compresses well its decoding. */
    uint64_t cost = GREATER(GREATER(batch_bytes(header), KIB), header->inflated_bytes / 8);
    pthread_mutex_lock(&allowances->lock);
    if (dictionary_count(&allowances->by_device) >= allowances->prune_at)
        prune(allowances, now_ns);
    int64_t *full_ns = full_ns_of(&allowances->by_device, &key);
    *full_ns = GREATER(*full_ns, now_ns) + (int64_t)(cost * NS_PER_S / allowances->rate_bytes);
    pthread_mutex_unlock(&allowances->lock);
}
