/* The part of a session that gives everything its memory. The budget runs it against arenas that only count.
 */
#include "agent/session/session.h"

static struct attributor_capacity plan_attribution(struct allotment *allotment)
{
    uint32_t scale = allotment->scale;
    bool least = allotment_is_least(allotment);
    struct attributor_capacity capacity = {
        .tasks = live_box_tasks(allotment_note(allotment, "processes", least ? 80 : 128 * scale)),
        .modules = allotment_note(allotment, "files", least ? 128 : 128 + 64 * scale),
        .kernel_pieces = allotment_note(allotment, "kernel_pieces", 192 + 64 * scale),
        .jit_scale = least ? 0 : scale,
    };
    allotment_note(allotment, "jit_functions", (size_t)JIT_SPANS_PER_SCALE * capacity.jit_scale);
    return capacity;
}

static struct session *session_of(struct scene *scene)
{
    return (struct session *)(void *)((uint8_t *)scene - offsetof(struct session, scene));
}

static void read_now(struct scene *scene)
{
    session_read(session_of(scene));
}

static void seal_now(struct scene *scene)
{
    session_seal(session_of(scene));
}

void session_allocate(struct session *session, const struct settings *settings, struct counter_plan *plan,
                      struct allotment *allotment, struct sink *sink)
{
    struct arena *arena = &session->arena;
    struct pipeline *pipeline = &session->pipeline;
    uint32_t scale = allotment->scale;
    session->settings = settings;
    session->scene = (struct scene){settings,           plan,           pipeline,         &session->box,
                                    &session->governor, .epoll_fd = -1, .read = read_now, .seal = seal_now};
    struct aggregate_capacity aggregate = samples_aggregate(&session->scene, allotment);
    allotment_note(allotment, "stacks", aggregate.rows);
    pipeline_init(pipeline, arena, aggregate, sink);
    allotment_enter(allotment, BUDGET_AGGREGATION, arena);

    attributor_init(&pipeline->attributor, arena, plan_attribution(allotment), &session->box.box,
                    &session->files);
    live_box_init(
        &session->box, arena,
        allotment_note(allotment, "cgroups", scale == 1 ? 64 : (size_t)(scale < 4 ? 80 : 104) * scale),
        &pipeline->attributor, &session->files, (struct event_sink){pipeline_take_event, pipeline});
    allotment_enter(allotment, BUDGET_ATTRIBUTION, arena);

    uint32_t rows = allotment_note(allotment, "unwind_rows", allotment->copies.bytes ? 1024 * scale : 0);
    if (rows)
        row_cache_init(&pipeline->attributor.unwinder.cache, arena, rows, &session->files);
    allotment_enter(allotment, BUDGET_UNWINDING, arena);

    figure_sheet_init(&session->scene.figures, arena,
                      allotment->appliance ? LESSER(64 + 24 * scale, 320) : 0);
    allotment_enter(allotment, BUDGET_APPLIANCE, arena);
    session->sources.left_out =
        (allotment->appliance ? 0 : CODE_APPLIANCE) | (allotment->focus ? 0 : CODE_FOCUS);
    scene_lacks(&session->scene, LACKS_FOCUS, settings_focus(settings) && !allotment->focus);
    scene_lacks(&session->scene, LACKS_APPLIANCE, !allotment->appliance && !settings->command.pid);
    FOR_EACH_SOURCE (&session->sources, row, allocate)
        SOURCE_CALL(&session->sources, row, allocate, &session->scene, arena, allotment);
    session->sources.left_out |= settings->command.pid ? SOURCE_OF_BOX : 0;
}
