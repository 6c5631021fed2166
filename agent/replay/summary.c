#include "agent/replay/summary.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/log.h"
#include "common/text.h"
#include "common/units.h"

/* As `perf report --stats` calls them. */
static const struct {
    uint8_t type;
    char name[19];
} type_names[] = {
    {6, "UNTHROTTLE"},     {8, "READ"},          {11, "AUX"},
    {12, "ITRACE_START"},  {14, "SWITCH"},       {15, "SWITCH_CPU_WIDE"},
    {16, "NAMESPACES"},    {20, "TEXT_POKE"},    {21, "AUX_OUTPUT_HW_ID"},
    {66, "TRACING_DATA"},  {69, "ID_INDEX"},     {70, "AUXTRACE_INFO"},
    {71, "AUXTRACE"},      {73, "THREAD_MAP"},   {74, "CPU_MAP"},
    {76, "STAT"},          {78, "EVENT_UPDATE"}, {79, "TIME_CONV"},
    {82, "FINISHED_INIT"},
};

static void log_skipped(const struct feed *feed)
{
    char list[512] = "";
    uint64_t total = 0;
    for (unsigned type = 0; type < RECORD_TYPES; type++) {
        if (!feed->skipped[type])
            continue;
        size_t i = 0;
        while (i < COUNT_OF(type_names) && type_names[i].type != type)
            i++;
        text_append(list, sizeof(list), "%s%" PRIu64 " ", total ? ", " : "", feed->skipped[type]);
        if (i < COUNT_OF(type_names))
            text_append(list, sizeof(list), "%s", type_names[i].name);
        else
            text_append(list, sizeof(list), "of type %u%s", type,
                        type == RECORD_TYPES - 1 ? " or higher" : "");
        total += feed->skipped[type];
    }
    if (total)
        log_info("skipped %" PRIu64 " records that perfmote does not use: %s", total, list);
    if (feed->skipped[TOOL_AUXTRACE])
        log_warning("the capture holds a hardware trace, which is not decoded; `perf inject --itrace` makes "
                    "samples of it");
}

static void log_names(const struct local_names *names)
{
    uint32_t missing = names->sampled - names->without_id - names->found;
    if (names->without_id)
        log_info("%u of %u sampled files have no build id in the capture, and so no names. With -z or a "
                 "pipe, perf needs --buildid-mmap to record them. Without one, a file is taken on trust if "
                 "it is below --symfs",
                 names->without_id, names->sampled);
    if (names->unverified)
        log_warning(
            "could not verify %u of %u sampled files, such as %s, as the capture has no build ids for them. "
            "Those below --symfs were used; if they are not the builds that ran, names and stacks are wrong",
            names->unverified, names->sampled, names->first_unverified);
    if (missing)
        log_info(
            "%u of %u sampled files are not on this machine with their symbols, and are named only if the "
            "collector has their tables. --symfs names a folder that holds them",
            missing, names->sampled);
}

static void log_limits(struct replay *replay)
{
    const struct replay_request *request = replay->request;
    const struct event_list *events = &request->file->events;
    if (recorded_box_overflowed(&replay->box) || replay->feed.overflowed)
        log_warning(
            "the capture has more processes, mappings or cgroups than fit in %s, so some samples may be "
            "misattributed; give more --memory",
            units_size(request->settings->memory_bytes).text);
    if (replay->feed.deferred.unjoined)
        log_info("%" PRIu64
                 " samples never got their deferred user call chains, and start at [truncated]. %s",
                 replay->feed.deferred.unjoined,
                 replay->feed.deferred.overflowed
                     ? "Too many waited at once; give more --memory"
                     : "Their threads did not return from the kernel, or the records were lost");
    if (replay->sorter.late)
        log_warning("%" PRIu64
                    " records were too far out of order, and may be misattributed; `perf inject` sorts them",
                    replay->sorter.late);
    if (replay->pipeline.books.sideband_lost)
        log_warning("%" PRIu64 " records about processes are malformed, so some samples may be misattributed",
                    replay->pipeline.books.sideband_lost);
    if (events->counters_unread)
        log_warning(
            "the capture has branch counters, but not the PMU's branch_counter_width, so they are left out");
    if (events->sample_types & PERF_SAMPLE_STACK_USER && !machine_named(replay->request->file->arch))
        log_warning(
            "only stacks of x86-64 and ARM64 are unwound from copies; record with -g for whole stacks");
}

int summary_log(struct replay *replay)
{
    const struct perf_file *file = replay->request->file;
    const struct sealer *sealer = &replay->encoder.sealer;
    const struct sorter *sorter = &replay->sorter;
    log_skipped(&replay->feed);
    log_names(&replay->names);
    log_limits(replay);
    if (sorter->end == SORTER_DAMAGED)
        log_error("%s is damaged near byte %" PRIu64 " of %" PRIu64
                  "; what comes before that has been replayed",
                  file->input.name, sorter->plain.at, file->input.size);
    else if (sorter->end == SORTER_TRUNCATED || file->lack)
        log_warning("%s is truncated: it lacks %s. What is whole has been replayed", file->input.name,
                    file->lack ? file->lack : "the end of its last record");
    const uint64_t *dropped = replay->pipeline.books.samples_dropped.count;
    log_info("replayed %" PRIu64 " samples as the device %s; %" PRIu64
             " were lost while recording, and %" PRIu64 " are malformed",
             sealer->totals[BATCH_MEASUREMENTS], sealer->header.device, dropped[DROP_KERNEL_RING_FULL],
             dropped[DROP_MALFORMED_RECORD]);
    return sorter->end == SORTER_DAMAGED ? EXIT_FAILURE : EXIT_SUCCESS;
}
