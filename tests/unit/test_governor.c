/* The CPU limit, on an agent whose cost is made up. */
#include "agent/sources/governor.h"
#include "tests/unit/unit.h"

struct box {
    struct governor governor;
    int64_t now_ns;
    uint64_t cpu_ns;
};

/* Windows in which sampling at the whole rate would cost that share of a CPU. Returns the changes of rate. */
static int pass(struct box *box, int windows, uint64_t cost_ppm)
{
    int changes = 0;
    while (windows--) {
        box->now_ns += 2 * NS_PER_S;
        box->cpu_ns += 2000 * cost_ppm / box->governor.divisor;
        assert_true(governor_due(&box->governor, box->now_ns));
        changes += governor_judge(&box->governor, box->now_ns, box->cpu_ns);
    }
    return changes;
}

TEST(the_rate_settles_within_the_limit_at_once_and_comes_back)
{
    for (uint64_t cost_ppm = 10100; cost_ppm < 600000; cost_ppm += cost_ppm / 7) {
        struct box box = {0};
        governor_start(&box.governor, 10000, 64);
        assert_int_equal(pass(&box, 100, cost_ppm), 1);
        assert_in_range(cost_ppm / box.governor.divisor, 5000, 10000);
        pass(&box, 20, 1000);
        assert_int_equal(box.governor.divisor, 1);
    }
}

TEST(one_costly_window_or_the_sending_of_tables_changes_nothing)
{
    struct box box = {0};
    governor_start(&box.governor, 10000, 64);
    assert_int_equal(pass(&box, 3, 500) + pass(&box, 1, 900000) + pass(&box, 3, 500), 0);
    for (int i = 0; i < 2; i++) {
        box.governor.work.tables_ns = 1799 * NS_PER_MS;
        assert_int_equal(pass(&box, 1, 900000), 0);
    }
    assert_int_equal(box.governor.lowered_ns, 0);
}

TEST(the_rate_has_a_floor)
{
    struct box box = {0};
    governor_start(&box.governor, 10, 99);
    pass(&box, 20, 900000);
    assert_int_equal(box.governor.divisor, 64);
}

TEST(tables_that_never_end_are_not_excused)
{
    struct box box = {0};
    governor_start(&box.governor, 10000, 64);
    for (int i = 0; i < 5000; i++) {
        box.governor.work.tables_ns = 200 * NS_PER_MS / box.governor.divisor;
        pass(&box, 1, 100000);
    }
    assert_in_range(box.cpu_ns, 1, 116 * NS_PER_S);
    box.governor.work.tables_ns = NS_PER_S;
    assert_false(governor_allows_tables(&box.governor));
    pass(&box, 1000, 0);
    assert_true(governor_allows_tables(&box.governor));
}

/* One window with so many records a second, of 500 ns each, beside samples that cost 0.1%. */
static void storm(struct box *box, uint64_t records_hz)
{
    uint32_t ration = governor_ring_ration(&box->governor, 2 * NS_PER_S, 1);
    uint64_t followed = ration ? LESSER(ration, 2 * records_hz) : 2 * records_hz;
    box->governor.work = (struct governed_work){400, followed, .records_lost = 2 * records_hz - followed};
    box->cpu_ns += 500 * followed;
    pass(box, 1, 1000);
}

TEST(a_storm_of_records_is_rationed_and_costs_no_sample)
{
    for (uint64_t records_hz = 20000; records_hz < 2000000; records_hz += records_hz / 3) {
        struct box box = {0};
        governor_start(&box.governor, 10000, 64);
        for (int i = 0; i < 3; i++)
            storm(&box, records_hz);
        uint64_t before_ns = box.cpu_ns;
        for (int i = 0; i < 500; i++)
            storm(&box, records_hz);
        assert_in_range(box.cpu_ns - before_ns, 1, 10 * NS_PER_S);
        assert_int_equal(box.governor.rationed_ns >= 1000 * NS_PER_S, true);
        for (int i = 0; i < 3; i++)
            storm(&box, 100);
        assert_int_equal(box.governor.ration, 0);
        assert_int_equal(box.governor.lowered_ns, 0);
    }
}

TEST(a_storm_that_pauses_is_held_to_the_limit_too)
{
    for (int period = 2; period < 40; period++) {
        struct box box = {0};
        governor_start(&box.governor, 10000, 64);
        for (int i = 0; i < 5000; i++)
            storm(&box, i % period ? 0 : 500000);
        assert_in_range(box.cpu_ns, 1, 101 * NS_PER_S);
        assert_int_equal(box.governor.lowered_ns, 0);
    }
}

RUN_TESTS(CASE(the_rate_settles_within_the_limit_at_once_and_comes_back),
          CASE(one_costly_window_or_the_sending_of_tables_changes_nothing),
          CASE(tables_that_never_end_are_not_excused),
          CASE(a_storm_of_records_is_rationed_and_costs_no_sample),
          CASE(a_storm_that_pauses_is_held_to_the_limit_too), CASE(the_rate_has_a_floor))
