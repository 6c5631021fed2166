#include "agent/replay/replay.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/cli/commands.h"
#include "agent/cli/options.h"
#include "agent/cli/supervisor.h"
#include "agent/courier/queue.h"
#include "agent/replay/handover.h"
#include "agent/replay/summary.h"
#include "common/log.h"
#include "common/units.h"

static const char usage[] =
    "Usage: perfmote replay FILE (--collector URL | --output FILE) [FLAGS]\n\n"
    "Feeds a perf.data file, or - for standard input, through the pipeline of `run`. The device is the\n"
    "capture's host unless --device is given. A collector stores a capture once, however often it is "
    "replayed.";

struct job {
    struct replay_request request;
    int64_t patience_ns;
    size_t overhead_bytes;
    size_t arena_bytes;
};

static int set_root(void *field, const char *value, struct error *error)
{
    struct stat status;
    if (stat(value, &status) < 0 || !S_ISDIR(status.st_mode))
        return error_set(error, EINVAL,
                         "'%s' is not a folder; name one that holds the box's files at their paths", value);
    return flag_set_text(field, value, error);
}

static int set_patience(void *field, const char *value, struct error *error)
{
    int result = units_parse_duration(value, field, error);
    *(int64_t *)field = LESSER(*(int64_t *)field, INT64_MAX / 2);
    return result;
}

static const struct flag replay_flags[] = {
    {"symfs", "DIR", "Look for the capture's files below this folder, and trust those without a build id",
     set_root, offsetof(struct job, request.root), false},
    {"timeout", "TIME", "Give up when no batch can be delivered for this long (30s)", set_patience,
     offsetof(struct job, patience_ns), false},
    {0},
};

/* Returns all that the replay would take at that scale. */
static size_t total_at(void *context, uint32_t scale)
{
    struct job *job = context;
    struct replay replay;
    struct arena counter = {0};
    job->request.scale = scale;
    replay_init(&replay, &counter, &job->request);
    job->arena_bytes = round_up(counter.used, (size_t)getpagesize());
    return job->overhead_bytes + job->arena_bytes;
}

static int plan(struct job *job, struct budget *budget, struct error *error)
{
    const struct perf_file *file = job->request.file;
    uint64_t memory_bytes = job->request.settings->memory_bytes;
    *budget = (struct budget){.batch_bytes = REPLAY_BATCH_BYTES,
                              .queue_bytes = QUEUE_CLOSING_RESERVE + REPLAY_BATCH_BYTES};
    job->overhead_bytes = budget_plan_overhead(budget, job->request.settings) + perf_file_bytes(file);
    size_t least_bytes = round_up(total_at(job, 1), 4 * KIB);
    if (memory_bytes < least_bytes && file->compression_window)
        return error_set(error, EINVAL,
                         "%s is compressed with a window of %s, which does not fit --memory %s; it needs "
                         "--memory %s or more",
                         file->input.name, units_size(file->compression_window).text,
                         units_size(memory_bytes).text, units_size(least_bytes).text);
    if (memory_bytes < least_bytes)
        return error_set(error, EINVAL,
                         "--memory %s is too small for %s; the least that works is --memory %s",
                         units_size(memory_bytes).text, file->input.name, units_size(least_bytes).text);
    budget_find_scale(total_at, job, REPLAY_SCALE_MAX, memory_bytes);
    return 0;
}

/* In the process that would be the sampler. */
static int produce(void *context, int socket, const struct ledger *ledger)
{
    const struct job *job = context;
    const struct perf_file *file = job->request.file;
    struct replay replay;
    struct handover handover;
    struct arena arena;
    struct error error;
    if (arena_map(&arena, job->arena_bytes) < 0) {
        log_error("cannot allocate the tables: %m. Lower --memory");
        return EXIT_FAILURE;
    }
    replay_init(&replay, &arena, &job->request);
    handover_start(&handover, socket, ledger, job->patience_ns, file->data_end - file->data_start);
    int result =
        replay_run(&replay, (struct replay_hooks){{handover_send, &handover}, handover_tick}, &error);
    if (result == 0)
        result = handover_finish(&handover, &error);
    progress_clear(&handover.progress);
    if (result < 0)
        log_error("%s", error.text);
    int status = result < 0 ? EXIT_FAILURE : summary_log(&replay);
    arena_unmap(&arena);
    return status;
}

int command_replay(int argc, char **argv)
{
    struct settings settings;
    struct perf_file file;
    struct job job = {.request = {.file = &file, .settings = &settings, .root = ""},
                      .patience_ns = 30 * NS_PER_S};
    const char *path;
    int status;
    if (!options_read_replay(&settings, (struct flag_set){.flags = replay_flags, .target = &job}, &path,
                             usage, argc, argv, &status))
        return status;
    if (!options_check_destination(&settings))
        return EXIT_USAGE;
    struct budget budget;
    struct error error;
    status = perf_file_open(&file, path, &error) < 0 ? EXIT_FAILURE
             : plan(&job, &budget, &error) < 0       ? EXIT_USAGE
                                                     : EXIT_SUCCESS;
    if (status == EXIT_SUCCESS)
        status = supervisor_run_with(&settings, &budget, (struct producer){produce, &job});
    else
        log_error("%s", error.text);
    perf_file_close(&file);
    return status;
}
