/* What a command has cost beyond its samples, from counts that are made up. */
#include "agent/sources/samples/unsampled.h"
#include "common/clock.h"
#include "tests/unit/unit.h"

#define PERIOD_NS (2 * NS_PER_MS)

struct command {
    struct perf_event_mmap_page control;
    struct ring_reader reader;
    struct sample_group group;
    struct cpu_rings rings;
    struct unsampled unsampled;
};

/* It has had its CPU for the last 1,000 seconds, and was sampled for 600 of them. */
static void run(struct command *command, uint64_t exits)
{
    command->reader = (struct ring_reader){.ring.control = &command->control, .counted = 1000 * NS_PER_S};
    command->group.codes->type = PERF_TYPE_SOFTWARE;
    command->rings = (struct cpu_rings){.merge = {&command->reader, .count = 1},
                                        .groups = &command->group,
                                        .counts = {command->reader.counted},
                                        .counts_main = true};
    unsampled_start(&command->unsampled, &command->rings);
    command->unsampled.started_ns -= 1000 * NS_PER_S;
    unsampled_note(&command->unsampled, &(struct record){.kind = RECORD_SAMPLE, .sample.period = PERIOD_NS});
    unsampled_note(&command->unsampled, &(struct record){.kind = RECORD_LOST, .lost = 299999});
    while (exits--)
        unsampled_note(&command->unsampled, &(struct record){.kind = RECORD_EXIT, .sideband = true});
}

static uint64_t take_seconds(struct command *command)
{
    return unsampled_take(&command->unsampled, &command->rings, 0) / NS_PER_S;
}

TEST(many_short_processes_have_the_rest_once)
{
    struct command command = {0};
    run(&command, 300000);
    assert_in_range(take_seconds(&command), 395, 400);
    assert_int_equal(take_seconds(&command), 0);
}

TEST(stolen_time_is_not_the_commands)
{
    struct command command = {0};
    run(&command, 300000);
    command.reader.first_steal_ticks -= 300 * 100;
    assert_in_range(take_seconds(&command), 95, 103);
}

TEST(a_stall_that_is_not_reported_is_not_the_cost_of_one_process)
{
    struct command command = {0};
    run(&command, 1);
    assert_int_equal(unsampled_take(&command.unsampled, &command.rings, 999 * NS_PER_S), 0);
}

TEST(what_the_kernel_charges_beyond_the_count_was_spent_in_exiting)
{
    struct command command = {0};
    run(&command, 1);
    assert_int_equal(unsampled_take(&command.unsampled, &command.rings, 1050 * NS_PER_S) / NS_PER_S, 50);
}

RUN_TESTS(CASE(many_short_processes_have_the_rest_once), CASE(stolen_time_is_not_the_commands),
          CASE(a_stall_that_is_not_reported_is_not_the_cost_of_one_process),
          CASE(what_the_kernel_charges_beyond_the_count_was_spent_in_exiting))
