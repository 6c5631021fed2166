#include "agent/replay/deferred.h"

enum {
    MEAN_SAMPLE_BYTES = 256,
    RECENT_CHAINS = 16,
    WORD_BYTES = sizeof(uint64_t),
};

struct waiting_sample {
    struct waiting_sample *next;
    uint64_t time_ns;
    uint64_t period;
    uint64_t cgroup_id;
    uint64_t user_leaf;
    struct branch_stack branches;
    uint32_t pid;
    uint32_t cpu;
    uint16_t event;
    uint8_t kernel_count;
    bool has_user_leaf;
    uint8_t bytes[]; /* its kernel chain, and what its branches point to */
};

/* The samples of one thread's stay in the kernel, oldest first. */
struct stay {
    struct lru_entry entry;
    uint64_t cookie;
    struct waiting_sample *first;
    struct waiting_sample *last;
};

/* A sample can still come between a chain's record and the return to user space. It gets no second record. */
struct recent_chain {
    uint64_t cookie;
    uint32_t tid;
    uint32_t count;
    uint64_t words[RECORD_FRAMES_MAX];
};

void deferred_init(struct deferred *deferred, struct arena *arena, size_t bytes, struct deferred_sink sink)
{
    *deferred = (struct deferred){.sink = sink};
    lru_init(&deferred->stays, arena, (uint32_t)LESSER(bytes / MEAN_SAMPLE_BYTES, LRU_CAPACITY_MAX),
             sizeof(struct stay));
    heap_init(&deferred->samples, arena, bytes);
    deferred->recent = ARENA_ARRAY(arena, struct recent_chain, RECENT_CHAINS);
}

/* NULL unless the stay's chain has come. */
static const struct recent_chain *find_chain(const struct deferred *deferred, uint32_t tid, uint64_t cookie)
{
    const struct recent_chain *chain = &deferred->recent[tid % RECENT_CHAINS];
    return chain->cookie == cookie && chain->tid == tid && chain->count ? chain : NULL;
}

static void hand_on(struct deferred *deferred, struct record record, const struct recent_chain *chain)
{
    struct sample_record *sample = &record.sample;
    uint64_t words[RECORD_FRAMES_MAX];
    if (chain) {
        memcpy(words, chain->words, chain->count * sizeof(*words));
        if (sample->user.count) /* a precise event knows the leaf better */
            words[0] = call_chain_at(sample->user, 0);
        sample->user = (struct call_chain){(const uint8_t *)words, chain->count};
        sample->cookie = 0;
    }
    deferred->unjoined += !chain;
    deferred->sink.take(deferred->sink.context, &record);
}

static void end_stay(struct deferred *deferred, struct stay *stay)
{
    uint32_t tid = (uint32_t)stay->entry.key;
    const struct recent_chain *chain = find_chain(deferred, tid, stay->cookie);
    for (struct waiting_sample *waiting = stay->first, *next; waiting; waiting = next) {
        struct record record = {
            .kind = RECORD_SAMPLE,
            .stream = waiting->event,
            .cpu = waiting->cpu,
            .pid = waiting->pid,
            .tid = tid,
            .time_ns = waiting->time_ns,
            .sample = {.period = waiting->period,
                       .cgroup_id = waiting->cgroup_id,
                       .cookie = stay->cookie,
                       .kernel = {waiting->bytes, waiting->kernel_count},
                       .user = {(const uint8_t *)&waiting->user_leaf, waiting->has_user_leaf},
                       .branches = waiting->branches},
        };
        hand_on(deferred, record, chain);
        next = waiting->next;
        heap_free(waiting);
    }
    lru_remove(&deferred->stays, stay);
}

/* Several at once, since a search of a full heap is slow. The oldest are mostly threads that sleep. */
static void make_room(struct deferred *deferred)
{
    deferred->overflowed = true;
    for (uint32_t count = (deferred->stays.count + 7) / 8; count; count--)
        end_stay(deferred, lru_oldest(&deferred->stays));
}

static const uint8_t *keep(uint8_t **room, const uint8_t *bytes, size_t size)
{
    if (!size)
        return NULL;
    *room += size;
    return memcpy(*room - size, bytes, size);
}

/* NULL if it would not fit even alone. */
static struct waiting_sample *copy_sample(struct deferred *deferred, const struct record *record)
{
    const struct sample_record *sample = &record->sample;
    size_t chain_bytes = sample->kernel.count * WORD_BYTES;
    size_t entry_bytes = sample->branches.count * BRANCH_ENTRY_BYTES;
    size_t counter_bytes = sample->branches.counters ? sample->branches.count * WORD_BYTES : 0;
    struct waiting_sample *copy;
    while (
        !(copy = heap_alloc(&deferred->samples, sizeof(*copy) + chain_bytes + entry_bytes + counter_bytes))) {
        bool was_empty = !deferred->stays.count;
        make_room(deferred);
        if (was_empty)
            return NULL;
    }
    *copy = (struct waiting_sample){.time_ns = record->time_ns,
                                    .period = sample->period,
                                    .cgroup_id = sample->cgroup_id,
                                    .user_leaf = sample->user.count ? call_chain_at(sample->user, 0) : 0,
                                    .branches = sample->branches,
                                    .pid = record->pid,
                                    .cpu = record->cpu,
                                    .event = record->stream,
                                    .kernel_count = (uint8_t)sample->kernel.count,
                                    .has_user_leaf = sample->user.count};
    uint8_t *room = copy->bytes;
    keep(&room, sample->kernel.words, chain_bytes);
    copy->branches.entries = keep(&room, sample->branches.entries, entry_bytes);
    copy->branches.counters = keep(&room, sample->branches.counters, counter_bytes);
    return copy;
}

void deferred_take_sample(struct deferred *deferred, const struct record *sample)
{
    uint64_t cookie = sample->sample.cookie;
    struct stay *stay = lru_find(&deferred->stays, sample->tid);
    if (stay && stay->cookie != cookie) /* the ring lost its chain */
        end_stay(deferred, stay);
    const struct recent_chain *chain = find_chain(deferred, sample->tid, cookie);
    struct waiting_sample *copy = chain ? NULL : copy_sample(deferred, sample);
    if (!copy) {
        hand_on(deferred, *sample, chain);
        return;
    }
    stay = lru_use(&deferred->stays, sample->tid);
    if (stay) {
        stay->last->next = copy;
        stay->last = copy;
        return;
    }
    if (lru_full(&deferred->stays))
        make_room(deferred);
    stay = lru_add(&deferred->stays, sample->tid);
    stay->cookie = cookie;
    stay->first = stay->last = copy;
}

void deferred_take_chain(struct deferred *deferred, const struct record *chain)
{
    struct recent_chain *recent = &deferred->recent[chain->tid % RECENT_CHAINS];
    recent->cookie = chain->deferred.cookie;
    recent->tid = chain->tid;
    recent->count = (uint32_t)chain->deferred.user.count;
    memcpy(recent->words, chain->deferred.user.words, recent->count * sizeof(*recent->words));
    deferred_end_wait(deferred, chain->tid);
}

void deferred_end_wait(struct deferred *deferred, uint32_t tid)
{
    struct stay *stay = lru_find(&deferred->stays, tid);
    if (stay)
        end_stay(deferred, stay);
}

void deferred_finish(struct deferred *deferred)
{
    while (deferred->stays.count)
        end_stay(deferred, lru_oldest(&deferred->stays));
}
