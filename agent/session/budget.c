#include "agent/session/budget.h"

#include <errno.h>
#include <unistd.h>

#include "agent/courier/courier.h"
#include "agent/courier/queue.h"
#include "agent/linux/code_parts.h"
#include "agent/linux/library_pool.h"
#include "agent/pipeline/encode/encoder.h"
#include "agent/pipeline/encode/written_tables.h"
#include "agent/session/session.h"
#include "agent/sources/samples/ring_sizes.h"
#include "common/units.h"

const char *const budget_part_names[BUDGET_PARTS] = {
    [BUDGET_CODE] = "code",       [BUDGET_PROCESSES] = "stacks",        [BUDGET_LIBRARIES] = "libraries",
    [BUDGET_RINGS] = "rings",     [BUDGET_ATTRIBUTION] = "attribution", [BUDGET_UNWINDING] = "unwinding",
    [BUDGET_FILES] = "files",     [BUDGET_AGGREGATION] = "aggregation", [BUDGET_ENCODING] = "encoding",
    [BUDGET_SYMBOLS] = "symbols", [BUDGET_COUNTERS] = "counters",       [BUDGET_BPF] = "bpf",
    [BUDGET_SCRATCH] = "scratch", [BUDGET_SOCKET] = "socket",           [BUDGET_QUEUE] = "queue",
    [BUDGET_UNUSED] = "unused",   [BUDGET_APPLIANCE] = "appliance",     [BUDGET_FOCUS] = "focus",
};

enum {
    SCALE_MAX = 48,
    /* The deepest stacks of the processes and their pages of data, as measured, with room to spare. */
    STACK_BYTES = 128 * 1024,
    DATA_PAGES = 12,
    WORKER_STACK_BYTES = 24 * 1024,
    QUEUE_BYTES_MAX = 16 << 20,
};

struct planning {
    struct budget *budget;
    const struct settings *settings;
};

size_t budget_plan_overhead(struct budget *budget, const struct settings *settings)
{
    size_t page = (size_t)getpagesize();
    size_t *parts = budget->allotment.parts;
    parts[BUDGET_CODE] = code_parts_bytes(budget->unused_code);
    parts[BUDGET_PROCESSES] =
        STACK_BYTES + DATA_PAGES * page + budget->files.workers * round_up(WORKER_STACK_BYTES, page);
    parts[BUDGET_LIBRARIES] = LIBRARY_POOL_BYTES + route_budget_bytes(&settings->collector);
    parts[BUDGET_SOCKET] = 2 * budget->batch_bytes;
    parts[BUDGET_QUEUE] = round_up(courier_bytes(budget->queue_bytes), page);
    return parts[BUDGET_CODE] + parts[BUDGET_PROCESSES] + parts[BUDGET_LIBRARIES] + parts[BUDGET_SOCKET] +
           parts[BUDGET_QUEUE];
}

uint32_t budget_find_scale(size_t (*total_at)(void *context, uint32_t scale), void *context, uint32_t most,
                           size_t bytes)
{
    uint32_t scale = 1;
    while (scale < most && total_at(context, scale + 1) <= bytes)
        scale++;
    total_at(context, scale);
    return scale;
}

static unsigned unused_code(const struct budget *budget, const struct settings *settings)
{
    unsigned unused = CODE_COMMANDS | CODE_TOP;
    if (settings->command.is_summarised)
        unused &= ~(unsigned)CODE_TOP;
    if (!budget->allotment.copies.bytes)
        unused |= CODE_UNWINDING;
    if (!budget->allotment.appliance)
        unused |= CODE_APPLIANCE;
    if (!budget->allotment.focus)
        unused |= CODE_FOCUS;
    if (!settings->collector.secure)
        unused |= CODE_TLS;
    if (!settings_load_bpf(settings))
        unused |= CODE_BPF_LOADER;
    return unused;
}

/* The sink is measured as `run` has it. */
static void measure(struct budget *budget, const struct settings *settings)
{
    struct allotment *allotment = &budget->allotment;
    struct session session = {0};
    struct encoder encoder;
    size_t page = (size_t)getpagesize();
    files_init(&session.files, &session.shared, budget->files, live_box_opener);
    allotment->parts[BUDGET_FILES] = budget->shared_bytes = round_up(session.shared.used, page);
    session_allocate(&session, settings, budget->counters, allotment, NULL);
    encoder_init(&encoder, &session.arena, &session.pipeline.profile, NULL, budget->batch_bytes);
    allotment_enter(allotment, BUDGET_ENCODING, &session.arena);
    budget->tables_remembered =
        settings->output[0] ? 2 * session.pipeline.attributor.modules.table.capacity : 1;
    shipper_init(&(struct shipper){0}, &session.arena);
    written_tables_init(&(struct written_tables){0}, &session.arena, budget->tables_remembered);
    budget->summary_bytes =
        settings->command.is_summarised ? (size_t)GREATER(settings->memory_bytes / 16, 64 * KIB) : 0;
    arena_take(&session.arena, budget->summary_bytes);
    allotment_enter(allotment, BUDGET_SYMBOLS, &session.arena);
    budget->arena_bytes = round_up(session.arena.used, page);
}

/* Every capacity grows with one scale. Returns the total, with the smallest queue that suits that scale. */
static size_t total_at(void *context, uint32_t scale)
{
    struct budget *budget = ((struct planning *)context)->budget;
    const struct settings *settings = ((struct planning *)context)->settings;
    struct allotment *allotment = &budget->allotment;
    *allotment = allotment_restart(allotment);
    allotment->scale = scale;
    budget->unused_code = unused_code(budget, settings);
    budget->files = (struct files_capacity){LESSER(2 + (scale + 1) / 4, WORKERS_MAX),
                                            allotment->copies.bytes ? 16 + 4 * scale : 0};
    budget->batch_bytes = (32 + 4 * LESSER(scale, 16)) * KIB;
    budget->queue_bytes = QUEUE_CLOSING_RESERVE + 2 * budget->batch_bytes + (scale - 1) * 64 * KIB;
    measure(budget, settings);
    budget_plan_overhead(budget, settings);
    size_t total = 0;
    for (int part = 0; part < BUDGET_PARTS; part++)
        total += allotment->parts[part];
    return total;
}

/* Copies of the stack must leave the tables more than their least. But a ring below 256K overflows while a
 * slow box reads a new program, so that size is worth more. */
static uint32_t least_scale(const struct allotment *allotment)
{
    return allotment->copies.bytes && allotment->copies.ring_bytes != 256 * KIB ? 2 : 1;
}

int budget_plan(struct budget *budget, const struct settings *settings, struct counter_plan *counters,
                struct error *error)
{
    *budget =
        (struct budget){.counters = counters, .allotment = {.cramped = true, .sample_ring_least = 32 * KIB}};
    struct allotment *allotment = &budget->allotment;
    /* The scratch space grows with the budget, and so with the least one too. */
    struct settings least = *settings;
    struct planning planning = {budget, &least};
    for (least.memory_bytes = 0;
         (budget->least_bytes = round_up(total_at(&planning, 1), 4 * KIB)) > least.memory_bytes;)
        least.memory_bytes = budget->least_bytes;
    size_t bytes = settings->memory_bytes;
    if (bytes < budget->least_bytes)
        return error_set(
            error, EINVAL, "--memory %s is too small for %u CPUs; the least that works is --memory %s",
            units_size(bytes).text, cpus_count(&settings->present), units_size(budget->least_bytes).text);
    planning.settings = settings;
    allotment->focus = settings_focus(settings);
    allotment->focus &= total_at(&planning, 1) <= bytes;
    allotment->copies = ring_sizes_copies(settings, counters, SIZE_MAX);
    allotment->cramped = false;
    while (allotment->copies.bytes && total_at(&planning, least_scale(allotment)) > bytes)
        allotment->copies = ring_sizes_copies(settings, counters, allotment->copies.ring_bytes / 2);
    allotment->appliance = true;
    /* Only the largest rings give way to it. */
    if (!settings->command.pid && allotment->copies.ring_bytes >= 512 * KIB && total_at(&planning, 2) > bytes)
        allotment->copies = ring_sizes_copies(settings, counters, allotment->copies.ring_bytes / 2);
    allotment->appliance = !settings->command.pid && total_at(&planning, least_scale(allotment)) <= bytes;
    allotment->cramped = true;
    uint32_t scale = budget_find_scale(total_at, &planning, SCALE_MAX, bytes);
    allotment->cramped = false;
    if (total_at(&planning, scale) > bytes)
        allotment->cramped = true;
    /* The smallest rings wake the agent twice a second even on an idle box, so they get what is left next. */
    allotment->sample_ring_least *= 2;
    if (total_at(&planning, scale) > bytes)
        allotment->sample_ring_least /= 2;
    size_t spare = bytes - total_at(&planning, scale);

    size_t page = (size_t)getpagesize();
    size_t more_queue = LESSER(spare, QUEUE_BYTES_MAX - budget->queue_bytes) / page * page;
    budget->queue_bytes += more_queue;
    allotment->parts[BUDGET_QUEUE] += more_queue;
    allotment->parts[BUDGET_UNUSED] = spare - more_queue;
    allotment_note(allotment, "file_workers", budget->files.workers);
    allotment_note(allotment, "batch_bytes", budget->batch_bytes);
    allotment_note(allotment, "queue_bytes", budget->queue_bytes);
    return 0;
}
