#include "agent/sources/network/drops.h"

#include "agent/linux/bpf/bare_program.h"
#include "agent/sources/network/drop_counters.h"

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    struct packet_drops *drops = state;
    *drops = (struct packet_drops){.scene = scene->settings->no_drops ? NULL : scene};
    if (!drops->scene)
        return;
    uint32_t places = allotment_note(allotment, "drop_places", LESSER(64 + 32 * allotment->scale, 512));
    drop_tally_init(&drops->tally, arena, places);
    allotment->parts[BUDGET_APPLIANCE] += drop_trace_init(&drops->trace, arena, places);
    allotment_enter(allotment, BUDGET_APPLIANCE, arena);
}

/* Before the survey, so that the program is among those that are found. */
static int open_trace(void *state, struct error *error)
{
    (void)error;
    struct packet_drops *drops = state;
    if (!drops->scene)
        return 0;
    drops->is_traced = drop_trace_start(&drops->trace, drops->scene);
    if (!drops->is_traced)
        drop_trace_close(&drops->trace);
    scene_lacks(drops->scene, LACKS_DROP_TRACING, !drops->is_traced);
    return 0;
}

static void read_all(void *state)
{
    struct packet_drops *drops = state;
    struct scene *scene = drops->scene;
    if (!scene)
        return;
    if (drops->is_traced)
        drop_trace_read(&drops->trace, scene, &drops->tally);
    else
        drop_counters_read_stack(&drops->tally, scene->packets);
    drop_counters_read_links(&drops->tally, scene->packets, drops->is_traced ? LINK_UNTRACED : LINK_COUNTS);
    drop_tally_finish(&drops->tally);
    drops->tally.sheet = &scene->figures;
}

static void seal(void *state, int64_t *now_ns)
{
    (void)now_ns;
    read_all(state);
}

static uint64_t kernel_bytes(const void *state)
{
    const struct packet_drops *drops = state;
    return drops->is_traced ? bare_map_bytes(drops->trace.map_fd) : 0;
}

static void close_trace(void *state)
{
    struct packet_drops *drops = state;
    if (drops->is_traced)
        drop_trace_close(&drops->trace);
}

const struct source drop_source = {.allocate = allocate,
                                   .open = open_trace,
                                   .start = read_all,
                                   .seal = seal,
                                   .kernel_bytes = kernel_bytes,
                                   .close = close_trace};
