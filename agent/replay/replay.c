#include "agent/replay/replay.h"

#include <sys/utsname.h>

/* These decide where batches are cut, so they do not grow with the budget. */
enum {
    ROWS = 4096,
    BRANCHES = 4096,
};

static void settle(struct sink *sink, struct books *books)
{
    const struct replay *replay = (const struct replay *)sink;
    limitations_add(&books->limitations, LACKS_TABLE_ROOM,
                    recorded_box_overflowed(&replay->box) || replay->feed.overflowed ||
                        replay->feed.deferred.overflowed);
}

void replay_init(struct replay *replay, struct arena *arena, const struct replay_request *request)
{
    const struct event_list *events = &request->file->events;
    struct pipeline *pipeline = &replay->pipeline;
    struct attributor *attributor = &pipeline->attributor;
    uint32_t scale = request->scale;
    bool unwinds = events->sample_types & PERF_SAMPLE_STACK_USER;
    replay->request = request;
    files_init(&replay->files, arena, (struct files_capacity){1, unwinds ? 16 + 4 * LESSER(scale, 32) : 0},
               (struct file_opener){local_names_open, &replay->names});
    pipeline_init(pipeline, arena,
                  (struct aggregate_capacity){
                      .rows = ROWS,
                      .streams = GREATER(events->count, 1),
                      .branches = events->sample_types & PERF_SAMPLE_BRANCH_STACK ? BRANCHES : 0,
                      .branch_slots = events->branch_slots},
                  &replay->encoder.sink);
    attributor_init(
        attributor, arena,
        (struct attributor_capacity){recorded_box_tasks(128 * scale), .modules = 256 + 128 * scale,
                                     .kernel_pieces = 256 + 96 * scale, .jit_scale = LESSER(scale, 64)},
        &replay->box.box, &replay->files);
    recorded_box_init(&replay->box, arena, 64 * scale, attributor,
                      (struct event_sink){pipeline_take_event, pipeline});
    attributor_set_machine(attributor, machine_named(request->file->arch));
    if (unwinds) {
        row_cache_init(&attributor->unwinder.cache, arena, 2048 * LESSER(scale, 64), &replay->files);
        attributor->unwinder.machine = machine_named(request->file->arch);
    }
    encoder_init(&replay->encoder, arena, &pipeline->profile, &pipeline->books, REPLAY_BATCH_BYTES);
    sorter_init(&replay->sorter, arena, request->file, WINDOW_BYTES + 16 * KIB * LESSER(scale, 64));
    feed_init(&replay->feed, arena, request->file, pipeline, request->settings->interval_ns, scale);
    local_names_init(&replay->names, arena, &replay->files, &attributor->modules, &replay->encoder.sealer,
                     request->root);
}

static void describe_event(struct sample_stream *stream, const struct event_list *events,
                           const struct captured_event *event)
{
    stream->event = event->name;
    for (const struct captured_event *member = &events->at[event->leader];
         stream->logged.count < event->layout.branches.slots; member++)
        if (member->logs)
            stream->logged.names[stream->logged.count++] = member->name;
}

/* A capture's clock need not count from its boot, so the capture's start stands in for that. When a table is
 * sent depends on this machine's files, so that must not show. */
static void date_batch(const void *context, const struct batch_header *header, int64_t end_ns,
                       WireClock *clock)
{
    const struct capture_clock *capture = context;
    end_ns = batch_is_table(header) ? capture->first_ns : end_ns;
    clock->uptime_ns = (uint64_t)GREATER(end_ns - capture->first_ns, 0);
    clock->replayed = true;
    if (capture->dated)
        clock->wall_ns = (int64_t)((uint64_t)end_ns + capture->wall_offset_ns);
    clock->remaining_ns = (uint64_t)LESSER(GREATER(capture->last_ns - end_ns, 0), INT64_C(1) << 59);
}

static void send_batch(void *context, const struct batch_header *header, const uint8_t *batch)
{
    struct replay *replay = context;
    written_tables_note(&replay->names.written, header);
    replay->hooks.outlet.send(replay->hooks.outlet.context, header, batch);
}

static void take_record(void *context, const struct captured_event *event, struct perf_event_header header,
                        const uint8_t *bytes)
{
    feed_take(&((struct replay *)context)->feed, event, header, bytes);
}

static int tick(void *context, uint64_t done_bytes, struct error *error)
{
    const struct replay *replay = context;
    return replay->hooks.tick(replay->hooks.outlet.context, done_bytes, error);
}

/* A perf-PID.map on another machine than the capture's is of some other process, unless the user says not. */
static const char *jit_root(const struct replay_request *request)
{
    struct utsname here;
    bool made_here = uname(&here) == 0 && strcmp(here.nodename, request->file->host) == 0;
    return made_here || *request->root ? request->root : NULL;
}

int replay_run(struct replay *replay, struct replay_hooks hooks, struct error *error)
{
    const struct perf_file *file = replay->request->file;
    const struct settings *settings = replay->request->settings;
    struct encoder *encoder = &replay->encoder;
    const char *device = settings->device[0] ? settings->device : file->host[0] ? file->host : "capture";
    replay->hooks = hooks;
    replay->feed.written = &replay->names.written;
    encoder->device =
        (struct device_facts){.arch = file->arch, .kernel = file->release, .labels = &settings->labels};
    encoder->sink.settle = settle;
    replay->feed.sealer = &encoder->sealer;
    replay->box.names = &replay->names;
    replay->box.clock = &replay->feed.clock;
    replay->box.jit_root = jit_root(replay->request);
    for (uint32_t i = 0; i < file->events.count; i++)
        describe_event(&replay->pipeline.profile.streams[i], &file->events, &file->events.at[i]);
    struct run_origin origin = {.date = date_batch, .context = &replay->feed.clock};
    memcpy(origin.run, file->digest, sizeof(origin.run));
    memcpy(origin.boot_id, file->digest, sizeof(origin.boot_id));
    int result =
        sealer_start(&encoder->sealer, device, origin, (struct batch_outlet){send_batch, replay}, error);
    if (result < 0)
        return result;
    if (settings->output[0])
        written_tables_scan(&replay->names.written, settings->output);
    result = sorter_run(&replay->sorter, (struct sorter_sink){take_record, tick, replay}, error);
    if (result < 0)
        return result;
    feed_finish(&replay->feed);
    encoder_seal_closing(encoder, replay->feed.clock.now_ns);
    return 0;
}
