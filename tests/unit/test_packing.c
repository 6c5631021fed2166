#include <math.h>
#include <string.h>

#include "agent/sources/counters/metric.h"
#include "agent/sources/counters/packing.h"
#include "common/formula.h"
#include "tests/unit/unit.h"

/* Tries every way to give each need a counter of its own. */
static bool can_seat(const uint32_t *needs, size_t count, uint32_t free)
{
    for (unsigned counter = 0; count && counter < 32; counter++)
        if ((needs[0] & free) >> counter & 1 && can_seat(needs + 1, count - 1, free & ~(1U << counter)))
            return true;
    return !count;
}

static bool fits_by_brute_force(const struct packing_problem *problem, uint32_t events)
{
    uint32_t needs[PACKING_EVENTS_MAX + PACKING_RESIDENTS_MAX];
    size_t count = problem->resident_count;
    memcpy(needs, problem->residents, sizeof(problem->residents));
    for (unsigned event = 0; event < PACKING_EVENTS_MAX; event++)
        if (events >> event & 1 && problem->counters[event])
            needs[count++] = problem->counters[event];
    return __builtin_popcount(events & problem->leaders) <= 1 && can_seat(needs, count, problem->available);
}

/* Tries every partition of the wants. */
static size_t fewest_groups(const struct packing_problem *problem, size_t want, uint32_t *groups,
                            size_t count)
{
    if (want == problem->want_count)
        return count;
    if (!problem->wants[want] || !fits_by_brute_force(problem, problem->wants[want]))
        return fewest_groups(problem, want + 1, groups, count);
    size_t fewest = SIZE_MAX;
    for (size_t group = 0; group <= count; group++) {
        uint32_t before = groups[group];
        groups[group] |= problem->wants[want];
        size_t found = fits_by_brute_force(problem, groups[group])
                           ? fewest_groups(problem, want + 1, groups, GREATER(count, group + 1))
                           : SIZE_MAX;
        fewest = LESSER(fewest, found);
        groups[group] = before;
    }
    return fewest;
}

static uint32_t draw_needs(uint64_t *seed)
{
    static const uint32_t needs[] = {0xff, 0xff,           0xff,           0xff,    0x3, 0x1,
                                     0x6,  0xff | 1 << 24, 0xff | 1 << 25, 1 << 26, 0};
    return needs[draw(seed, COUNT_OF(needs))];
}

TEST(the_planner_finds_as_few_groups_as_brute_force_and_every_group_fits)
{
    size_t multiplexed = 0;
    for (uint64_t round = 0; round < 1500; round++) {
        uint64_t seed = round;
        struct packing_problem problem = {.available = 7U << 24 | ((4U << draw(&seed, 4)) - 1)};
        problem.leaders = draw(&seed, 4) ? 0 : 3;
        problem.resident_count = draw(&seed, 3);
        problem.residents[0] = problem.residents[1] = 0xff | 1 << 25;
        for (size_t event = 0; event < 10; event++)
            problem.counters[event] = draw_needs(&seed);
        problem.want_count = 1 + draw(&seed, 7);
        for (size_t want = 0; want < problem.want_count; want++)
            for (uint32_t size = draw(&seed, 5); size; size--)
                problem.wants[want] |= 1U << draw(&seed, 10);

        struct packing_solution solution;
        packing_solve(&problem, &solution);
        if (solution.group_count != fewest_groups(&problem, 0, (uint32_t[8]){0}, 0))
            fail_msg("seed %lu", (unsigned long)round);
        for (size_t want = 0; want < problem.want_count; want++) {
            int group = (int)solution.group_of[want];
            assert_int_equal(group >= 0,
                             problem.wants[want] && fits_by_brute_force(&problem, problem.wants[want]));
            assert_true(group < 0 || ((solution.groups[group] & problem.wants[want]) == problem.wants[want] &&
                                      fits_by_brute_force(&problem, solution.groups[group])));
        }
        multiplexed += solution.group_count > 1;
    }
    assert_true(multiplexed > 300);
}

TEST(the_largest_problem_ends_with_every_want_placed)
{
    struct packing_problem problem = {.available = 0x3f, .want_count = PACKING_WANTS_MAX};
    uint64_t seed = 9;
    for (size_t event = 0; event < PACKING_EVENTS_MAX; event++)
        problem.counters[event] = 0x3f;
    for (size_t i = 0; i < 3 * (size_t)PACKING_WANTS_MAX; i++)
        problem.wants[i / 3] |= 1U << draw(&seed, PACKING_EVENTS_MAX);
    struct packing_solution solution;
    packing_solve(&problem, &solution);
    assert_in_range(solution.group_count, 5, 12);
    for (size_t want = 0; want < PACKING_WANTS_MAX; want++)
        assert_true(solution.group_of[want] >= 0);
}

TEST(formulas_follow_the_rules_of_arithmetic)
{
    static const struct {
        const char *formula;
        double value;
    } cases[] = {{"$0/$1", 1.5}, {"1-$1/$0*3", -1}, {"(1 + $0) * -2", -14}, {"$0/cpu_seconds/1e1", 0.3},
                 {"8-2-1", 5},   {".5*$2", 0}};
    const struct formula_inputs inputs = {.counts = {6, 4, 0}, .count = 3, .seconds = 2};
    double value;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(formula_evaluate(cases[i].formula, &inputs, &value));
        assert_true(fabs(value - cases[i].value) < 1e-12);
    }
    assert_true(formula_evaluate("1/($0/$2)", &inputs, &value) && isnan(value));
    static const char *const wrong[] = {"", "$3", "$0 $1", "($0", "$0+", "cycles", "$-1", "$0)", "."};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(formula_evaluate(wrong[i], &inputs, &value));
    assert_true(formula_plausible(1.01, 0, 1) && !formula_plausible(1.1, 0, 1) &&
                formula_plausible(-9, 0, 0));
}

/* A metric's value after 1000 cycles, 40 of which were spent recovering from flushes. */
static double share_on(const char *model, const char *name)
{
    static const struct {
        uint64_t code;
        double count;
    } counted[] = {{0x11, 1000}, {0x3a, 750},  {0x3b, 1000}, {0x3d, 2000},
                   {0x3e, 1000}, {0x3f, 3000}, {0x8162, 40}};
    struct catalogue catalogue;
    struct core cores[CORES_MAX];
    struct metric metric;
    struct error error;
    assert_int_equal(catalogue_load(&catalogue, "", &error), 0);
    assert_int_equal(cores_imagine(cores, &catalogue, model, &error), 1);
    assert_int_equal(metric_resolve(&metric, name, cores, &catalogue, &error), 0);
    catalogue_free(&catalogue);

    struct formula_inputs inputs = {.count = metric.operand_count};
    for (size_t i = 0; i < metric.operand_count; i++) {
        const struct event *event = &metric.operands[i];
        uint64_t code = strcmp(event->name, "cycles") == 0 ? 0x11 : event->code.config[0];
        for (size_t j = 0; j < COUNT_OF(counted); j++)
            if (counted[j].code == code)
                inputs.counts[i] = counted[j].count;
    }
    double value;
    assert_true(formula_evaluate(metric.formula, &inputs, &value));
    return value;
}

/* Worked out by hand from the formulas in perf's tables, for 10 slots and for 5. */
TEST(flushes_count_as_speculation_on_neoverse_v3_and_n3)
{
    static const struct {
        const char *metric;
        double on_v3;
        double on_n3;
    } shares[] = {{"topdown-frontend", 0.06, 0.16},
                  {"topdown-backend", 0.2, 0.4},
                  {"topdown-speculation", 0.215, 0.14},
                  {"topdown-retired", 0.525, 0.3}};
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        assert_true(fabs(share_on("neoverse-v3", shares[i].metric) - shares[i].on_v3) < 1e-9);
        assert_true(fabs(share_on("neoverse-n3", shares[i].metric) - shares[i].on_n3) < 1e-9);
    }
}

RUN_TESTS(CASE(the_planner_finds_as_few_groups_as_brute_force_and_every_group_fits),
          CASE(the_largest_problem_ends_with_every_want_placed),
          CASE(formulas_follow_the_rules_of_arithmetic),
          CASE(flushes_count_as_speculation_on_neoverse_v3_and_n3))
