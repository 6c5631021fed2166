#include "agent/sources/focus/ordered_event.h"

#include "agent/sources/samples/samples.h"
#include "common/order.h"

/* Periods are primes, which keep in step with no pattern. */
static const struct {
    uint8_t type;
    uint8_t config;
    uint32_t period;
} codes[ORDER_EVENTS] = {
    {0},
    {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, 101},
    {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ, 7},
    {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, 101},
    {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS, 7},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 10000019},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, 10000019},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, 100003},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, 100003},
};

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    *(struct ordered_event *)state = (struct ordered_event){0};
    if (!scene->settings->allow_orders)
        return;
    scene->ordered = state;
    side_rings_init(&scene->ordered->rings, scene, 1, arena, allotment);
    allotment_enter(allotment, BUDGET_FOCUS, arena);
}

static void start(void *state)
{
    struct ordered_event *ordered = state;
    if (ordered->rings.scene)
        ordered->rings.scene->pipeline->profile.streams[ordered->rings.stream].ledger = "ordered";
}

static void take_record(void *scene, const struct record *record)
{
    ((struct scene *)scene)->governor->work.samples++;
    pipeline_take(((struct scene *)scene)->pipeline, record);
}

static void read_rings(void *state, int64_t now_ns)
{
    struct side_rings *rings = state;
    ring_merge_round(&rings->merge, now_ns, take_record, rings->scene);
}

bool ordered_event_set(struct ordered_event *ordered, uint8_t event)
{
    struct scene *scene = ordered->rings.scene;
    struct sample_stream *streams = scene->pipeline->profile.streams;
    side_rings_close(&ordered->rings);
    for (uint16_t i = 0; i < ordered->rings.stream; i++)
        if (strcmp(streams[i].event, order_events[event]) == 0) /* it has its profile */
            event = 0;
    struct perf_event_attr attr = scene->samples->rings.setup.samples;
    ordered->divisor = scene->governor->divisor;
    attr.type = codes[event].type;
    attr.config = codes[event].config;
    attr.freq = attr.disabled = 0;
    attr.sample_period = (uint64_t)codes[event].period * ordered->divisor + (ordered->divisor > 1);
    attr.sample_type &= ~(uint64_t)PERF_SAMPLE_PERIOD;
    attr.sample_stack_user = LESSER(attr.sample_stack_user, SIDE_STACK_BYTES);
    bool is_open = event && side_rings_open(&ordered->rings, 0, attr) == 0;
    ordered->event = is_open ? event : 0;
    streams[ordered->rings.stream].continuous = is_open;
    if (is_open)
        streams[ordered->rings.stream].event = order_events[event];
    return is_open || !event;
}

static void obey(void *state)
{
    struct ordered_event *ordered = state;
    if (ordered->event && ordered->divisor != ordered->rings.scene->governor->divisor)
        ordered_event_set(ordered, ordered->event);
}

static void close_rings(void *state)
{
    side_rings_close(state);
}

const struct source ordered_event_source = {.allocate = allocate,
                                            .start = start,
                                            .wants_round = side_rings_want_round,
                                            .read = read_rings,
                                            .obey = obey,
                                            .kernel_bytes = side_rings_bytes,
                                            .close = close_rings};
