#include "agent/pipeline/attribute/jit_names.h"

enum {
    MEAN_FUNCTION_BYTES = 128,
    PROCESSES_MAX = 8,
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
    uint8_t process;
    bool renamed; /* by a line that is not settled */
};

void jit_names_init(struct jit_names *names, struct arena *arena, uint32_t scale, struct files *files)
{
    *names = (struct jit_names){.files = files,
                                .bytes = allowance_full(BYTES_BURST, BYTES_PER_SECOND),
                                .step_bytes_max = STEP_BYTES_MAX};
    if (!scale)
        return;
    names->capacity = JIT_SPANS_PER_SCALE * scale;
    names->spans = ARENA_ARRAY(arena, struct jit_span, names->capacity);
    heap_init(&names->functions, arena, (size_t)names->capacity * MEAN_FUNCTION_BYTES);
    names->process_count = LESSER(2 + scale / 2, PROCESSES_MAX);
    names->processes = ARENA_ARRAY(arena, struct jit_process, names->process_count);
    for (uint32_t i = 0; i < names->process_count; i++) {
        struct jit_process process = {.files = files};
        jit_map_init(&process.map, arena, LESSER(32 * scale, BLOCKS_MAX));
        if (names->processes)
            names->processes[i] = process;
    }
}

static uint8_t number_of(const struct jit_names *names, const struct jit_process *process)
{
    return (uint8_t)(process - names->processes);
}

/* The position of the process's first span that ends after the address. Spans do not overlap. */
static uint32_t position_of(const struct jit_names *names, uint8_t process, uint64_t address)
{
    uint32_t low = 0;
    for (uint32_t high = names->count; low < high;) {
        uint32_t middle = (low + high) / 2;
        const struct jit_span *span = &names->spans[middle];
        if (span->process < process ||
            (span->process == process && span->start + (span->size - 1U) < address))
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
    uint8_t process;
};

static void forget_range(void *context, uint64_t start, uint64_t size)
{
    const struct forgetting *forgetting = context;
    struct jit_names *names = forgetting->names;
    uint32_t position = position_of(names, forgetting->process, start);
    while (position < names->count && names->spans[position].process == forgetting->process &&
           names->spans[position].start <= start + (size - 1))
        remove_span(names, position);
}

static void start_afresh(struct jit_names *names, struct jit_process *process)
{
    forget_range(&(struct forgetting){names, number_of(names, process)}, 0, UINT64_MAX);
    jit_map_clear(&process->map);
}

static struct jit_process *process_of(struct jit_names *names, const struct jit_owner *owner)
{
    for (struct jit_process *process = names->processes; process < names->processes + names->process_count;
         process++)
        if (process->pid == owner->pid && process->born_ns == owner->born_ns)
            return process;
    return NULL;
}

struct jit_process *jit_names_current(struct jit_names *names, const struct jit_owner *owner, uint32_t round)
{
    struct jit_process *process = process_of(names, owner);
    return process && process->round == round ? process : NULL;
}

/* One that is in use is not taken, or more JITs than there is room for would have their maps read in turn for
 * ever. */
static struct jit_process *take_process(struct jit_names *names, const struct jit_owner *owner,
                                        uint32_t round)
{
    struct jit_process *idlest = names->processes;
    for (struct jit_process *process = names->processes; process < names->processes + names->process_count;
         process++)
        if (process->round < idlest->round)
            idlest = process;
    if (idlest->pid && idlest->round + 1 >= round)
        return NULL;

    *idlest = (struct jit_process){
        .map = idlest->map, .pid = owner->pid, .born_ns = owner->born_ns, .files = names->files};
    start_afresh(names, idlest);
    return idlest;
}

static size_t bytes_allowed(const struct jit_names *names)
{

    if (allowance_permits(&names->bytes, true))
        return names->step_bytes_max;
    return allowance_permits(&names->bytes, false) ? MODEST_BYTES : 0;
}

static struct cursor read_map(void *context, uint64_t offset, size_t size)
{
    const struct jit_process *process = context;
    return files_read_jit_map(process->files, process->pid, process->born_ns, offset, size);
}

static void catch_up(struct jit_names *names, struct jit_process *process, const struct stat *status)
{
    int64_t began_ns = files_cpu_ns(names->files);
    const struct jit_text text = {read_map, process};
    if (status->st_ino != process->inode || !jit_map_is_intact(&process->map, text))
        start_afresh(names, process);
    process->inode = status->st_ino;
    uint32_t indexed_bytes = process->map.indexed_bytes;
    process->settled_bytes = process->written_ns == INT64_MAX ? 0 : indexed_bytes;
    for (uint32_t i = 0; i < names->count && process->settled_bytes; i++)
        names->spans[i].renamed &= names->spans[i].process != number_of(names, process);

    uint64_t size = (uint64_t)status->st_size;
    uint64_t unread = size - LESSER(indexed_bytes, size);
    size_t allowed = bytes_allowed(names);
    /* A large file gets on only with the upper half of the allowance. */
    bool must_wait = size > JIT_MAP_BYTES_MAX || (unread > allowed && allowed < STEP_BYTES_MAX);
    uint32_t step = must_wait ? 0 : (uint32_t)LESSER(unread, allowed);
    process->behind = step < unread;
    if (!step)
        return;
    process->behind |= !jit_map_extend(&process->map, text, indexed_bytes + step, forget_range,
                                       &(struct forgetting){names, number_of(names, process)});
    files_charge(names->files, &names->bytes, step, began_ns);
}

struct jit_process *jit_names_refresh(struct jit_names *names, const struct jit_owner *owner, uint32_t round,
                                      int64_t (*date)(const struct stat *status))
{
    struct jit_process *process = process_of(names, owner);
    struct stat status;
    if (!files_open_jit_map(names->files, owner, process ? process->inode : 0, &status) ||
        (!process && !(process = take_process(names, owner, round))))
        return NULL;
    process->round = round;
    process->written_ns = date(&status);
    catch_up(names, process, &status);
    return process;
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

static struct jit_span *look_up(struct jit_names *names, struct jit_process *process, uint64_t address,
                                uint16_t sample)
{
    struct jit_answer answer;
    size_t allowed = bytes_allowed(names);
    if (!allowed)
        return NULL;
    int64_t began_ns = files_cpu_ns(names->files);
    bool answered =
        jit_map_find(&process->map, (struct jit_text){read_map, process}, address, allowed, &answer);
    files_charge(names->files, &names->bytes, LOOKUP_BYTES + (answered ? answer.read_bytes : 0), began_ns);
    struct jit_span span = {
        .start = answer.start,
        .size = (uint16_t)answer.size,
        .sample = sample,
        .process = number_of(names, process),
        .renamed = answer.renamed_at && answer.renamed_at >= process->settled_bytes,
    };
    if (!answered || (names->count == names->capacity && !evict_one(names, sample)))
        return NULL;
    /* Only a file that has been changed in the middle gives one that overlaps another. */
    uint32_t position = position_of(names, span.process, span.start);
    const struct jit_span *next = &names->spans[position];
    if (position < names->count && next->process == span.process &&
        next->start <= span.start + (span.size - 1U))
        return NULL;
    if (answer.name[0] && !make_function(names, answer.name, &span))
        return NULL;
    position = position_of(names, span.process, span.start);
    struct jit_span *place = &names->spans[position];
    memmove(place + 1, place, (names->count++ - position) * sizeof(*place));
    *place = span;
    return place;
}

const struct code *jit_names_find(struct jit_names *names, struct jit_process *process, uint64_t address,
                                  int64_t time_ns, uint16_t sample)
{
    if (process->behind)
        return NULL;
    uint32_t position = position_of(names, number_of(names, process), address);
    struct jit_span *span = &names->spans[position];
    if (position == names->count || span->process != number_of(names, process) || span->start > address)
        span = look_up(names, process, address, sample);
    if (!span)
        return NULL;
    span->sample = sample;
    bool in_doubt = span->renamed && time_ns <= process->written_ns;
    return span->function && !in_doubt ? &span->function->code : NULL;
}
