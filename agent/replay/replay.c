#include "agent/replay/replay.h"

#include <errno.h>
#include <sys/utsname.h>

/* These decide where batches are cut, so they do not grow with the budget. */
enum {
    ROWS = 4096,
    BRANCHES = 4096,
};

static void before_seal(void *context, struct books *books, const struct profile *profile)
{
    (void)books;
    (void)profile;
    struct replay *replay = context;
    limitations_add(&replay->pipeline.encoder.device.limitations, LACKS_TABLE_ROOM,
                    replay->feed.overflowed || replay->feed.deferred.overflowed);
}

void replay_init(struct replay *replay, struct arena *arena, const struct replay_request *request)
{
    const struct event_list *events = &request->file->events;
    uint32_t scale = request->scale;
    const struct pipeline_capacity capacity = {
        .attributor = {.processes = 128 * scale,
                       .modules = 256 + 96 * scale,
                       .kernel_pieces = 256 + 96 * scale,
                       .cgroups = 64 * scale,
                       .jit_scale = LESSER(scale, 64),
                       .offline = true},
        .unwinding = {events->sample_types & PERF_SAMPLE_STACK_USER ? 2048 * LESSER(scale, 64) : 0,
                      16 + 4 * LESSER(scale, 32)},
        .rows = ROWS,
        .branches = events->sample_types & PERF_SAMPLE_BRANCH_STACK ? BRANCHES : 0,
        .branch_slots = events->branch_slots,
        .batch_bytes = REPLAY_BATCH_BYTES,
    };
    struct pipeline *pipeline = &replay->pipeline;
    replay->request = request;
    pipeline_init(pipeline, arena, &capacity,
                  (struct pipeline_hooks){.before_seal = before_seal, .context = replay});
    order_init(&replay->order, arena, request->file, WINDOW_BYTES + 16 * KIB * LESSER(scale, 64));
    feed_init(&replay->feed, arena, request->file, pipeline, request->settings->interval_ns, scale);
    local_names_init(&replay->names, arena, &pipeline->attributor, &pipeline->encoder.sealer, request->root);
}

static void describe_event(const void *context, uint16_t number, struct device_facts *facts)
{
    const struct event_list *events = context;
    const struct captured_event *event = &events->at[number];
    facts->sampling.event = event->name;
    facts->logged.count = 0;
    for (const struct captured_event *member = &events->at[event->leader];
         facts->logged.count < event->layout.branches.slots; member++)
        if (member->logs)
            facts->logged.names[facts->logged.count++] = member->name;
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
    struct encoder *encoder = &replay->pipeline.encoder;
    const char *device = settings->device[0] ? settings->device : file->host[0] ? file->host : "capture";
    replay->hooks = hooks;
    replay->feed.written = &replay->names.written;
    encoder->device =
        (struct device_facts){.arch = file->arch, .kernel = file->release, .labels = &settings->labels};
    encoder->events = (struct event_describer){describe_event, &file->events};
    if (sealer_start_offline(&encoder->sealer, device, (struct batch_outlet){send_batch, replay},
                             file->digest, &replay->feed.clock) < 0)
        return error_set(error, ENOMEM, "the compressor does not fit the memory that was planned for it");
    if (settings->output[0])
        written_tables_scan(&replay->names.written, settings->output);
    attributor_start_offline(&replay->pipeline.attributor,
                             (struct module_watcher){local_names_send, local_names_open, &replay->names});
    replay->pipeline.attributor.jit.offline_root = jit_root(replay->request);
    unwinder_start(&replay->pipeline.attributor.unwinder, machine_named(file->arch));

    int result = order_run(&replay->order, (struct order_sink){take_record, tick, replay}, error);
    if (result == 0)
        feed_finish(&replay->feed);
    return result;
}
