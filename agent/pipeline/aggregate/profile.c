#include "agent/pipeline/aggregate/profile.h"

#include "common/hash.h"
#include "common/text.h"

enum {
    FRAMES_PER_ROW = 5,
    ROWS_PER_TASK = 8,
    MEAN_TASK_BYTES = 64,
    YOUNG_NAMESAKES_MAX = 16,
    MODULES_LEAST = 256, /* more than the frames of the deepest sample */
    MODULES_MAX = 768,   /* each function of a JIT is one */
    ROWS_PER_MODULE = 4,
    MEAN_MODULE_BYTES = 72,
};

void profile_init(struct profile *profile, struct arena *arena, uint32_t rows, uint32_t read_count,
                  uint32_t streams)
{
    rows = LESSER(rows, PROFILE_ROWS_MAX);
    uint32_t tasks = rows / ROWS_PER_TASK;
    *profile = (struct profile){.read_count = read_count, .stream_count = streams};
    profile->streams = ARENA_ARRAY(arena, struct sample_stream, streams);
    uint32_t modules = LESSER(GREATER(rows / ROWS_PER_MODULE, MODULES_LEAST), MODULES_MAX);
    intern_init(&profile->modules, arena, modules, modules * MEAN_MODULE_BYTES);
    intern_init(&profile->tasks, arena, tasks, tasks * MEAN_TASK_BYTES + sizeof(struct profile_task));
    intern_init(&profile->stacks, arena, rows, rows * FRAMES_PER_ROW * sizeof(profile_frame));
    intern_init(&profile->rows, arena, rows, rows * sizeof(struct profile_row));
    profile->samples = ARENA_ARRAY(arena, uint32_t, rows);
    profile->weights = ARENA_ARRAY(arena, uint64_t, rows);
    profile->reads = ARENA_ARRAY(arena, uint64_t, rows * read_count);
}

void profile_clear(struct profile *profile)
{
    intern_clear(&profile->modules);
    intern_clear(&profile->tasks);
    intern_clear(&profile->stacks);
    intern_clear(&profile->rows);
    branch_table_clear(&profile->branches);
    profile_next_generation(profile);
    profile->total = 0;
    profile->kept_module_count = 0;
    memset(profile->young, 0, sizeof(profile->young));
    for (uint32_t i = 0; i < profile->stream_count; i++)
        profile->streams[i].lost_ns = 0;
}

static uint32_t intern_module(struct profile *profile, const struct code *code)
{
    struct profile_module key;
    memcpy(key.code_offsets, code->code_offsets, sizeof(key.code_offsets));
    key.kind = code->kind;
    key.offer = code->offer;
    key.id = code->id;
    text_copy(key.name, sizeof(key.name), code->name);
    return intern_add(&profile->modules, &key, offsetof(struct profile_module, name) + strlen(key.name) + 1);
}

/* memcmp for equality alone is inlined, where musl's goes byte by byte. */
static bool is_module_of(const struct profile_module *key, const struct code *code)
{
    return key->kind == code->kind && key->offer == code->offer &&
           memcmp(&key->id, &code->id, sizeof(key->id)) == 0 &&
           memcmp(key->code_offsets, code->code_offsets, sizeof(key->code_offsets)) == 0 &&
           strcmp(key->name, code->name) == 0;
}

static inline uint32_t add_module(struct profile *profile, const struct code *code)
{
    uint16_t *guess =
        &profile->guesses.modules[hash_word(0, (uintptr_t)code) % COUNT_OF(profile->guesses.modules)];
    if (*guess < profile->modules.count && is_module_of(intern_key(&profile->modules, *guess), code))
        return *guess;
    uint32_t module = intern_module(profile, code);
    *guess = (uint16_t)module;
    return module;
}

bool profile_add_frame(struct profile *profile, struct frame frame, profile_frame *added)
{
    uint32_t module = add_module(profile, frame.code);
    *added = (uint64_t)module << PROFILE_OFFSET_BITS | (uint64_t)profile_frame_offset(frame.offset);
    return module != INTERN_FULL;
}

void profile_keep_module(struct profile *profile, const struct code *code)
{
    uint32_t module = intern_module(profile, code);
    for (size_t i = 0; i < profile->kept_module_count; i++)
        if (profile->kept_modules[i] == module)
            return;
    if (module != INTERN_FULL && profile->kept_module_count < PROFILE_KEPT_MODULES)
        profile->kept_modules[profile->kept_module_count++] = (uint16_t)module;
}

/* With a pid each, a script's children would fill the tables and the link. */
static bool admits_young(struct profile *profile, const struct profile_task *key, size_t size)
{
    uint8_t *namesakes =
        &profile->young[hash_bytes(0, key->comm, sizeof(key->comm)) % COUNT_OF(profile->young)];
    if (intern_find(&profile->tasks, key, size) != INTERN_FULL)
        return true;
    bool has_room = *namesakes < YOUNG_NAMESAKES_MAX && profile->tasks.count < profile->tasks.capacity / 2;
    *namesakes += has_room;
    return has_room;
}

static bool is_task_of(const struct profile_task *key, const struct attributed_sample *sample,
                       uint16_t stream)
{
    const char *process = profile_task_process(key);
    return key->pid == sample->pid && key->stream == stream && key->wait == sample->wait &&
           strcmp(key->comm, sample->comm) == 0 && strcmp(key->cgroup, sample->cgroup) == 0 &&
           (sample->process ? strcmp(*process ? process : key->comm, sample->process) == 0 : !*process);
}

bool profile_add_task(struct profile *profile, const struct attributed_sample *sample, uint16_t stream,
                      uint32_t *task)
{
    uint16_t *guess = &profile->guesses.tasks[sample->pid % COUNT_OF(profile->guesses.tasks)];
    if (*guess < profile->tasks.count &&
        is_task_of(intern_key(&profile->tasks, *task = *guess), sample, stream))
        return true;
    struct profile_task key;
    memset(key.comm, 0, sizeof(key.comm));
    text_copy(key.comm, sizeof(key.comm), sample->comm);
    key.stream = (uint8_t)stream;
    key.wait = sample->wait;
    key.pid = sample->pid;
    text_copy(key.cgroup, sizeof(key.cgroup) - PROCESS_NAME_BYTES, sample->cgroup);
    char *process = key.cgroup + strlen(key.cgroup) + 1;
    text_copy(process, PROCESS_NAME_BYTES,
              sample->process && strcmp(sample->process, key.comm) != 0 ? sample->process : "");
    size_t size = (size_t)(process - (char *)&key) + strlen(process) + 1;
    if (sample->is_young && !admits_young(profile, &key, size))
        key.pid = 0;
    *task = intern_add(&profile->tasks, &key, size);
    *guess = (uint16_t)*task;
    return *task != INTERN_FULL;
}

static bool add_stack(struct profile *profile, const struct frames *frames, uint16_t *stack)
{
    profile_frame key[RECORD_FRAMES_MAX];
    uint32_t module = 0;
    size_t count = 0;
    for (; count < frames->count; count++) {
        const struct frame *frame = &frames->at[count];
        if (!count || frame->code != frame[-1].code)
            module = add_module(profile, frame->code);
        if (module == INTERN_FULL && (profile->total || profile->branches.keys.count))
            return false;
        if (module ==
            INTERN_FULL) /* one sample with more long names than the table holds: keep its leaf end */
            break;
        key[frames->count - 1 - count] =
            (uint64_t)module << PROFILE_OFFSET_BITS | (uint64_t)profile_frame_offset(frame->offset);
    }
    *stack = 0;
    if (!count)
        return true;
    uint32_t number = intern_add(&profile->stacks, key + frames->count - count, count * sizeof(*key));
    *stack = (uint16_t)(number + 1);
    return number != INTERN_FULL;
}

bool profile_add(struct profile *profile, const struct attributed_sample *sample, uint16_t stream)
{
    uint32_t task;
    bool has_task = profile_add_task(profile, sample, stream, &task);
    struct profile_row key = {.task = (uint16_t)task, .cpu = (uint16_t)sample->cpu};
    if (profile->total == PROFILE_SAMPLES_MAX || !has_task ||
        !add_stack(profile, &sample->kernel, &key.kernel_stack) ||
        !add_stack(profile, &sample->user, &key.user_stack))
        return false;
    uint32_t rows = profile->rows.count;
    uint32_t row = intern_add(&profile->rows, &key, sizeof(key));
    if (row == INTERN_FULL)
        return false;
    profile->samples[row] = (row < rows ? profile->samples[row] : 0) + 1;
    profile->weights[row] = (row < rows ? profile->weights[row] : 0) + sample->period;
    uint64_t *reads = &profile->reads[row * profile->read_count];
    for (uint32_t i = 0; i < profile->read_count; i++)
        reads[i] = (row < rows ? reads[i] : 0) + sample->reads[i];
    profile->period = !profile->total || profile->period == sample->period ? sample->period : 0;
    profile->total++;
    profile->streams[stream].kept++;
    profile->last_row = row;
    return true;
}

static uint32_t copy_key(struct intern *target, const struct intern *source, uint32_t number)
{
    return intern_add(target, intern_key(source, number), intern_size(source, number));
}

static bool copy_stack(struct profile *target, const struct profile *source, uint16_t *stack)
{
    profile_frame key[RECORD_FRAMES_MAX];
    if (!*stack)
        return true;
    size_t size = intern_size(&source->stacks, *stack - 1U);
    memcpy(key, intern_key(&source->stacks, *stack - 1U), size);
    for (profile_frame *frame = key; frame < key + size / sizeof(*key); frame++) {
        uint32_t module = copy_key(&target->modules, &source->modules, profile_frame_module(*frame));
        if (module == INTERN_FULL)
            return false;
        *frame = (uint64_t)module << PROFILE_OFFSET_BITS | (uint64_t)profile_frame_offset(*frame);
    }
    *stack = (uint16_t)(intern_add(&target->stacks, key, size) + 1);
    return *stack;
}

bool profile_copy_row(struct profile *target, const struct profile *source, uint32_t row, uint32_t samples,
                      uint64_t weight)
{
    struct profile_row key = *(const struct profile_row *)intern_key(&source->rows, row);
    uint32_t task = copy_key(&target->tasks, &source->tasks, key.task);
    key.task = (uint16_t)task;
    if (task == INTERN_FULL || !copy_stack(target, source, &key.user_stack) ||
        !copy_stack(target, source, &key.kernel_stack) ||
        (row = intern_add(&target->rows, &key, sizeof(key))) == INTERN_FULL)
        return false;
    target->samples[row] = samples;
    target->weights[row] = weight;
    target->total += samples;
    target->period = 0;
    return true;
}
