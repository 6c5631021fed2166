#include "agent/sources/counters/program_counting.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <strings.h>

#include "agent/linux/locked_memory.h"
#include "agent/linux/small_file.h"
#include "agent/sources/counters/event.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"

#define OWN_PREFIX "perfmote_"
#define FOR_EACH_COUNTED(program, programs)                                                                  \
    for (struct counted_program * (program) = (programs)->at;                                                \
         (program) < (programs)->at + (programs)->count; (program)++)

enum {
    ATTACHMENTS_PER_CHECK = 4 /* each patches the kernel's code, and waits for every CPU */
};

void program_counting_init(struct program_counting *programs, struct arena *arena,
                           struct program_capacity capacity)
{
    *programs = (struct program_counting){.capacity = capacity, .statistics_fd = -1};
    programs->at = ARENA_ARRAY(arena, struct counted_program, capacity.programs);
}

int program_counting_start(struct program_counting *programs, const char *wanted, const int64_t *interval_ns,
                           const struct counting *counting, const struct cpus *present, struct error *error)
{
    int fd = bpf_enable_stats(BPF_STATS_RUN_TIME); /* they stay on while it is open */
    if (fd < 0 && !file_number("/proc/sys/kernel/bpf_stats_enabled", 0))
        return error_set(error, -fd, "cannot switch on the kernel's statistics: %s", strerror(-fd));
    programs->statistics_fd = GREATER(fd, -1);
    programs->memory_is_locked = locked_memory_limits_bpf();
    programs->wanted = wanted;
    programs->interval_ns = interval_ns;
    if (run_meters_start(&programs->meters, programs->capacity.meters, counting, present, error) < 0) {
        log_warning("--bpf-counters: %s", error->text);
        programs->unmetered = true;
    }
    return 0;
}

void program_counting_stop(struct program_counting *programs)
{
    run_meters_stop(&programs->meters);
    FOR_EACH_COUNTED (program, programs)
        file_close(&program->fd);
    file_close(&programs->statistics_fd);
    programs->count = 0;
    programs->wanted = NULL;
}

static bool is_wanted(const char *wanted, const struct program_details *details)
{
    char list[COUNTER_LIST_BYTES];
    char tag[2 * BPF_TAG_SIZE + 1];
    text_copy(list, sizeof(list), wanted);
    text_to_hex(tag, details->info.tag, BPF_TAG_SIZE);
    bool found = false;
    for (char *rest = list, *name; !found && (name = event_list_next(&rest));)
        found = strcasecmp(name, "all") == 0 || strcasecmp(name, tag) == 0 ||
                strcmp(name, details->name) == 0 || strcmp(name, details->info.name) == 0;
    return found && !text_after(details->name, OWN_PREFIX);
}

/* One that finds no meter now may find one at a later check. */
static void attach(struct program_counting *programs, struct counted_program *program)
{
    struct error error;
    int meter = program->meter >= 0 ? program->meter : __builtin_ctzll(~(uint64_t)programs->meters_taken);
    if (program->metered || program->refused || !program->may_be_held || programs->finishing ||
        !run_meters_work(&programs->meters) || meter >= (int)programs->capacity.meters ||
        programs->attachments == ATTACHMENTS_PER_CHECK)
        return;
    int result = run_meters_attach(&programs->meters, (uint32_t)meter, program->fd, &error);
    programs->attachments += result != -ENOENT;
    program->refused = result < 0;
    program->metered = result == 0;
    if (result == 0) {
        program->meter = meter;
        programs->meters_taken |= UINT32_C(1) << meter;
    }
}

static void hold(struct counted_program *program)
{
    program->fd = bpf_prog_get_fd_by_id(program->id);
    program->gone = program->fd < 0;
}

static void check(struct program_counting *programs, struct counted_program *program, int64_t now_ns)
{
    struct bpf_prog_info info;
    if (!program->may_be_held && !program->gone)
        hold(program);
    if (program->fd >= 0 && program_info(&info, program->fd) && info.run_cnt != program->runs) {
        program->runs = info.run_cnt;
        program->run_ns = info.run_time_ns;
        program->ran_ns = now_ns;
        attach(programs, program);
    }
    if (program->fd < 0 ||
        (program->metered && !programs->finishing && now_ns - program->ran_ns < *programs->interval_ns / 2))
        return;
    if (program->metered)
        run_meters_detach(&programs->meters, (uint32_t)program->meter);
    program->metered = false;
    file_close(&program->fd);
    if (program->may_be_held)
        hold(program);
}

static void check_all(struct program_counting *programs, int64_t now_ns)
{
    for (uint32_t i = programs->count; i-- > 0;) {
        struct counted_program *program = &programs->at[i];
        check(programs, program, now_ns);
        if (program->gone && program->meter < 0 && program->runs == program->reported_runs)
            *program = programs->at[--programs->count];
    }
}

void program_counting_consider(struct program_counting *programs, const struct program_details *details,
                               bool is_new)
{
    if (!programs->wanted || !is_wanted(programs->wanted, details))
        return;
    FOR_EACH_COUNTED (program, programs)
        if (program->id == details->info.id)
            return;
    if (programs->count == programs->capacity.programs && !programs->overflowed)
        check_all(programs, monotonic_ns());
    programs->overflowed = programs->count == programs->capacity.programs;
    if (programs->overflowed)
        return;
    struct counted_program *program = &programs->at[programs->count++];
    *program =
        (struct counted_program){.id = details->info.id, .fd = -1, .meter = -1, .ran_ns = monotonic_ns()};
    program->may_be_held = !programs->memory_is_locked || locked_memory_is_unlimited_for(details->loader_pid);
    if (program->may_be_held)
        hold(program);
    else
        programs->unheld = true;
    program->runs = program->reported_runs = is_new ? 0 : details->info.run_cnt;
    program->run_ns = program->reported_run_ns = is_new ? 0 : details->info.run_time_ns;
    text_copy(program->identity.name, sizeof(program->identity.name), details->name);
    if (!*program->identity.name)
        text_to_hex(program->identity.name, details->info.tag, BPF_TAG_SIZE);
    memcpy(program->identity.tag, details->info.tag, BPF_TAG_SIZE);
    program->identity.table = details->table;
    attach(programs, program);
}

/* A program is let go at most two periods and half an interval after its last run: one and a
 * half intervals. */
int64_t program_counting_period_ns(const struct program_counting *programs)
{
    return programs->count ? LESSER(*programs->interval_ns / 2, NS_PER_S) : INT64_MAX;
}

void program_counting_check(struct program_counting *programs, int64_t now_ns)
{
    if (now_ns - programs->check_ns < program_counting_period_ns(programs) / 2)
        return;
    programs->check_ns = now_ns;
    programs->attachments = 0;
    check_all(programs, now_ns);
}

void program_counting_finish(struct program_counting *programs)
{
    programs->finishing = true;
    check_all(programs, monotonic_ns());
}

/* Returns the runs that the meter saw. */
static uint64_t report_events(struct program_counting *programs, struct counted_program *program,
                              reading_visitor *visit, void *context)
{
    struct run_meters *meters = &programs->meters;
    uint64_t total = 0;
    for (size_t core = 0; program->meter >= 0 && core < meters->counting->plan->core_count; core++) {
        struct charge_totals sum;
        struct counter_reading reading = {
            .core = core, .program = &program->identity, .overheads = meters->overheads.slots[core]};
        total += reading.runs = run_meters_collect(meters, (uint32_t)program->meter, core, &sum);
        counter_map_visit(&meters->counting->plan->cores[core], reading, &sum, visit, context);
    }
    if (program->meter >= 0 && !program->metered) {
        programs->meters_taken &= ~(UINT32_C(1) << program->meter);
        program->meter = -1;
    }
    return total;
}

static void report_program(struct program_counting *programs, struct counted_program *program,
                           int64_t span_ns, reading_visitor *visit, void *context)
{
    const struct run_overheads *known = &programs->meters.overheads;
    uint64_t metered = report_events(programs, program, visit, context);
    uint64_t values[] = {program->runs - program->reported_runs, program->run_ns - program->reported_run_ns};
    program->reported_runs = program->runs;
    program->reported_run_ns = program->run_ns;
    if (!values[0])
        return;
    programs->unmetered |= program->refused;
    double share = (double)LESSER(metered, values[0]) / (double)values[0];
    double overheads[] = {-1, known->bare_ns < 0 || (metered && known->metered_ns < 0)
                                  ? -1
                                  : share * known->metered_ns + (1 - share) * known->bare_ns};
    visit(context, &(struct counter_reading){.core = READING_STATISTICS,
                                             .program = &program->identity,
                                             .enabled_ns = (uint64_t)span_ns,
                                             .running_ns = (uint64_t)span_ns,
                                             .values = values,
                                             .runs = values[0],
                                             .overheads = overheads});
}

void program_counting_report(struct program_counting *programs, int64_t span_ns, size_t pausing,
                             reading_visitor *visit, void *context)
{
    if (!programs->wanted)
        return;
    if (programs->count)
        run_meters_calibrate(&programs->meters);
    check_all(programs, monotonic_ns());
    if (run_meters_work(&programs->meters))
        run_meters_turn(&programs->meters, pausing);
    FOR_EACH_COUNTED (program, programs)
        report_program(programs, program, span_ns, visit, context);
}
