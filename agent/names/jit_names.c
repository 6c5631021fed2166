#include "agent/names/jit_names.h"

#include "agent/linux/files.h"

#define TICK_NS (10 * NS_PER_MS) /* by which a file's time may lag */

enum {
    MEAN_FUNCTION_BYTES = 128,
    SOURCES_MAX = 8,
    BLOCKS_MAX = 512,
    EVICTION_CHOICES = 8,
    /* A megabyte takes about 5 ms to read and parse. */
    BYTES_BURST = 32 << 20,
    BYTES_PER_SECOND = 256 << 10,
    STEP_BYTES_MAX = 8 << 20,
    MODEST_BYTES = 128 << 10,
    LOOKUP_BYTES = 1024, /* what one costs at the least */
};

struct jit_function {
    struct code code;
    char name[];
};

/* Addresses that have the same answer. */
struct jit_span {
    uint64_t start;
    struct jit_function *function; /* NULL if they have no name */
    uint16_t size;
    uint16_t sample; /* the last that asked */
    uint8_t source;
    bool renamed; /* by a line that is not settled */
};

void jit_names_init(struct jit_names *names, struct arena *arena, uint32_t scale)
{
    *names = (struct jit_names){.bytes = allowance_full(BYTES_BURST, BYTES_PER_SECOND)};
    if (!scale)
        return;
    names->capacity = JIT_SPANS_PER_SCALE * scale;
    names->spans = ARENA_ARRAY(arena, struct jit_span, names->capacity);
    heap_init(&names->functions, arena, (size_t)names->capacity * MEAN_FUNCTION_BYTES);
    names->source_count = LESSER(2 + scale / 2, SOURCES_MAX);
    names->sources = ARENA_ARRAY(arena, struct jit_source, names->source_count);
    for (uint32_t i = 0; i < names->source_count; i++) {
        struct jit_source source = {.fd = -1};
        jit_map_init(&source.map, arena, LESSER(32 * scale, BLOCKS_MAX));
        if (names->sources)
            names->sources[i] = source;
    }
}

static uint8_t number_of(const struct jit_names *names, const struct jit_source *source)
{
    return (uint8_t)(source - names->sources);
}

/* The position of the source's first span that ends after the address. Spans do not overlap. */
static uint32_t position_of(const struct jit_names *names, uint8_t source, uint64_t address)
{
    uint32_t low = 0;
    for (uint32_t high = names->count; low < high;) {
        uint32_t middle = (low + high) / 2;
        const struct jit_span *span = &names->spans[middle];
        if (span->source < source || (span->source == source && span->start + (span->size - 1U) < address))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void remove_span(struct jit_names *names, uint32_t position)
{
    struct jit_span *span = &names->spans[position];
    if (span->function)
        heap_free(span->function);
    memmove(span, span + 1, (--names->count - position) * sizeof(*span));
}

struct forgetting {
    struct jit_names *names;
    uint8_t source;
};

static void forget_range(void *context, uint64_t start, uint64_t size)
{
    const struct forgetting *forgetting = context;
    struct jit_names *names = forgetting->names;
    uint32_t position = position_of(names, forgetting->source, start);
    while (position < names->count && names->spans[position].source == forgetting->source &&
           names->spans[position].start <= start + (size - 1))
        remove_span(names, position);
}

static void start_afresh(struct jit_names *names, struct jit_source *source)
{
    forget_range(&(struct forgetting){names, number_of(names, source)}, 0, UINT64_MAX);
    jit_map_clear(&source->map);
}

static struct jit_source *source_of(struct jit_names *names, const struct jit_owner *owner)
{
    for (struct jit_source *source = names->sources; source < names->sources + names->source_count; source++)
        if (source->pid == owner->pid && source->born_ns == owner->born_ns)
            return source;
    return NULL;
}

struct jit_source *jit_names_current(struct jit_names *names, const struct jit_owner *owner, uint32_t round)
{
    struct jit_source *source = source_of(names, owner);
    return source && source->round == round && source->fd >= 0 ? source : NULL;
}

/* One that is in use is not taken, or more JITs than there is room for would have their maps read in turn for
 * ever. */
static struct jit_source *take_source(struct jit_names *names, const struct jit_owner *owner, uint32_t round)
{
    struct jit_source *idlest = names->sources;
    for (struct jit_source *source = names->sources; source < names->sources + names->source_count; source++)
        if (source->round < idlest->round)
            idlest = source;
    if (idlest->pid && idlest->round + 1 >= round)
        return NULL;
    file_close(&idlest->fd);
    *idlest = (struct jit_source){.map = idlest->map, .pid = owner->pid, .born_ns = owner->born_ns, .fd = -1};
    start_afresh(names, idlest);
    return idlest;
}

static size_t bytes_allowed(const struct jit_names *names)
{
    if (names->offline_root)
        return JIT_MAP_BYTES_MAX;
    if (allowance_permits(&names->bytes, true))
        return STEP_BYTES_MAX;
    return allowance_permits(&names->bytes, false) ? MODEST_BYTES : 0;
}

static void catch_up(struct jit_names *names, struct jit_source *source, const struct stat *status)
{
    int64_t began_ns = allowance_begin();
    if (status->st_ino != source->inode || !jit_map_is_intact(&source->map, source->fd))
        start_afresh(names, source);
    source->inode = status->st_ino;
    uint32_t indexed_bytes = source->map.indexed_bytes;
    source->settled_bytes = names->offline_root ? 0 : indexed_bytes;
    for (uint32_t i = 0; i < names->count && source->settled_bytes; i++)
        names->spans[i].renamed &= names->spans[i].source != number_of(names, source);

    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    int64_t written_s = LESSER(GREATER(status->st_mtim.tv_sec, 0), now_ns / NS_PER_S + 1);
    int64_t ago_ns = now_ns - (written_s * NS_PER_S + status->st_mtim.tv_nsec);
    source->written_ns = names->offline_root ? INT64_MAX : monotonic_ns() - ago_ns + TICK_NS;

    uint64_t size = (uint64_t)status->st_size;
    uint64_t unread = size - LESSER(indexed_bytes, size);
    size_t allowed = bytes_allowed(names);
    /* A large file gets on only with the upper half of the allowance. */
    bool must_wait = size > JIT_MAP_BYTES_MAX || (unread > allowed && allowed < STEP_BYTES_MAX);
    uint32_t step = must_wait ? 0 : (uint32_t)LESSER(unread, allowed);
    source->behind = step < unread;
    if (!step)
        return;
    jit_map_extend(&source->map, source->fd, indexed_bytes + step, forget_range,
                   &(struct forgetting){names, number_of(names, source)});
    allowance_spend(&names->bytes, step, began_ns);
}

struct jit_source *jit_names_refresh(struct jit_names *names, const struct jit_owner *owner, uint32_t round)
{
    struct jit_source *source = source_of(names, owner);
    struct stat status;
    int fd = names->offline_root ? jit_file_open_below(names->offline_root, owner->pid, &status)
                                 : jit_file_open(owner, source ? source->inode : 0, &status);
    if (fd >= 0 && !source)
        source = take_source(names, owner, round);
    if (!source) {
        file_close(&fd);
        return NULL;
    }
    if (fd >= 0) {
        file_close(&source->fd);
        source->fd = fd;
    }
    /* The one that is open outlives its process, and its name. */
    if (source->fd < 0 || fstat(source->fd, &status) < 0)
        return NULL;
    source->round = round;
    source->used = true;
    catch_up(names, source, &status);
    return source;
}

/* The one of a few that has gone longest without a sample. The sample in hand has frames that point at its
 * own. */
static bool evict_one(struct jit_names *names, uint16_t sample)
{
    uint32_t victim = 0;
    uint16_t longest = 0;
    for (uint32_t i = 0; i < names->count && (i < EVICTION_CHOICES || !longest); i++) {
        names->hand = (names->hand + 1) % names->count;
        uint16_t idle = (uint16_t)(sample - names->spans[names->hand].sample);
        if (idle > longest) {
            longest = idle;
            victim = names->hand;
        }
    }
    if (longest)
        remove_span(names, victim);
    return longest;
}

static bool make_function(struct jit_names *names, const char *name, struct jit_span *span)
{
    size_t name_bytes = strlen(name) + 1;
    while (!(span->function = heap_alloc(&names->functions, sizeof(*span->function) + name_bytes)))
        if (!evict_one(names, span->sample))
            return false;
    memcpy(span->function->name, name, name_bytes);
    span->function->code = (struct code){.name = span->function->name, .kind = WIRE_MODULE(JIT_FUNCTION)};
    return true;
}

static struct jit_span *look_up(struct jit_names *names, const struct jit_source *source, uint64_t address,
                                uint16_t sample)
{
    struct jit_answer answer;
    size_t allowed = bytes_allowed(names);
    if (!allowed)
        return NULL;
    int64_t began_ns = allowance_begin();
    bool answered = jit_map_find(&source->map, source->fd, address, allowed, &answer);
    allowance_spend(&names->bytes, LOOKUP_BYTES + (answered ? answer.read_bytes : 0), began_ns);
    struct jit_span span = {
        .start = answer.start,
        .size = (uint16_t)answer.size,
        .sample = sample,
        .source = number_of(names, source),
        .renamed = answer.renamed_at && answer.renamed_at >= source->settled_bytes,
    };
    if (!answered || (names->count == names->capacity && !evict_one(names, sample)))
        return NULL;
    /* Only a file that has been changed in the middle gives one that overlaps another. */
    uint32_t position = position_of(names, span.source, span.start);
    const struct jit_span *next = &names->spans[position];
    if (position < names->count && next->source == span.source &&
        next->start <= span.start + (span.size - 1U))
        return NULL;
    if (answer.name[0] && !make_function(names, answer.name, &span))
        return NULL;
    position = position_of(names, span.source, span.start);
    struct jit_span *place = &names->spans[position];
    memmove(place + 1, place, (names->count++ - position) * sizeof(*place));
    *place = span;
    return place;
}

const struct code *jit_names_find(struct jit_names *names, struct jit_source *source, uint64_t address,
                                  int64_t time_ns, uint16_t sample)
{
    if (source->behind)
        return NULL;
    uint32_t position = position_of(names, number_of(names, source), address);
    struct jit_span *span = &names->spans[position];
    if (position == names->count || span->source != number_of(names, source) || span->start > address)
        span = look_up(names, source, address, sample);
    if (!span)
        return NULL;
    span->sample = sample;
    bool in_doubt = span->renamed && time_ns <= source->written_ns;
    return span->function && !in_doubt ? &span->function->code : NULL;
}

void jit_names_tend(struct jit_names *names)
{
    for (uint32_t i = 0; i < names->source_count; i++) {
        if (!names->sources[i].used)
            file_close(&names->sources[i].fd);
        names->sources[i].used = false;
    }
}
