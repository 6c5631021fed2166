/* The CPU limit, on an agent whose cost is made up. */
#include "agent/sampler/governor.h"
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

TEST(one_costly_window_or_excused_ones_change_nothing)
{
    struct box box = {0};
    governor_start(&box.governor, 10000, 64);
    assert_int_equal(pass(&box, 3, 500) + pass(&box, 1, 900000) + pass(&box, 3, 500), 0);
    for (int i = 0; i < 5; i++) {
        box.governor.excused_ns = 1799 * NS_PER_MS;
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

RUN_TESTS(CASE(the_rate_settles_within_the_limit_at_once_and_comes_back),
          CASE(one_costly_window_or_excused_ones_change_nothing), CASE(the_rate_has_a_floor))
