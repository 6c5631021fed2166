#include "agent/sources/network/drops.h"

#include <stdlib.h>

#include "agent/linux/bpf/bare_program.h"
#include "agent/linux/small_file.h"
#include "agent/sources/network/drop_counters.h"

enum {
    RX_DROPPED_COLUMN = 3,
    TX_DROPPED_COLUMN = 11,
};

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    struct packet_drops *drops = scene->drops = state;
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

uint64_t drops_total(struct packet_drops *drops)
{
    if (!drops->scene)
        return 0;
    if (drops->is_traced)
        return drop_trace_total(&drops->trace, drops->scene);
    struct lines lines;
    uint64_t total = 0;
    lines_open(&lines, "/proc/net/dev");
    for (char *line; (line = lines_next(&lines));) {
        strsep(&line, ":");
        for (int column = 0; line && column <= TX_DROPPED_COLUMN; column++) {
            uint64_t count = strtoull(line, &line, 10);
            total += column == RX_DROPPED_COLUMN || column == TX_DROPPED_COLUMN ? count : 0;
        }
    }
    lines_close(&lines);
    return total;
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
