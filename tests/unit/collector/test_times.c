#include "collector/base/timestamp.h"
#include "collector/ingest/placement.h"
#include "tests/unit/unit.h"

#define NOON (1772366400 * NS_PER_S) /* date -d 2026-03-01T12:00:00Z +%s */
#define BOOT "0123456789abcdef0123456789abcdef"

TEST(times_read_as_people_write_them)
{
    static const struct {
        const char *text;
        int64_t after_noon_ms;
    } cases[] = {{"2026-03-01T12:00:00Z", 0},
                 {"2026-03-01t14:00:00.25+02:00", 250},
                 {"2026-03-01 12:01", 60000},
                 {"2026-03-01", -43200000},
                 {"1772366401", 1000},
                 {"now", 0},
                 {"2h", -7200000},
                 {"-90", -90000},
                 {"1h30m", -5400000},
                 {"1w", -604800000},
                 {"now-1h", -3600000},
                 {"yesterday", -129600000},
                 {"2026-03-01 12:01 UTC", 60000},
                 {"1772366401500", 1500}};
    struct error error;
    int64_t time_ns;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(timestamp_parse(cases[i].text, NOON, &time_ns, &error), 0);
        assert_int_equal(time_ns, NOON + cases[i].after_noon_ms * NS_PER_MS);
    }
    static const char *const wrong[] = {"",          "soon", "01/03/2026", "2026-02-30", "2026-03-01T25:00",
                                        "9999-01-01"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_true(timestamp_parse(wrong[i], NOON, &time_ns, &error) < 0);
    assert_string_equal(timestamp_format(NOON + 1500).text, "2026-03-01T12:00:00.000001Z");
}

static struct placement place(int64_t wall_ns, const char *header)
{
    static const uint8_t boot[] = {1, 0x23, 0x45, 0x67, 0x89, 0xab, 0xcd, 0xef,
                                   1, 0x23, 0x45, 0x67, 0x89, 0xab, 0xcd, 0xef};
    WireClock clock = WIRE_INIT(CLOCK);
    clock.boot_id = wire_bytes(boot, sizeof(boot));
    clock.uptime_ns = 40 * NS_PER_S;
    clock.wall_ns = wall_ns;
    struct clock_reading reading = clock_reading_parse(header, NOON);
    return placement_of(&clock, &reading);
}

TEST(a_batch_from_1970_is_placed_by_its_age)
{
    struct placement placement = place(40 * NS_PER_S, BOOT " 100000000000 100000000000");
    assert_int_equal(placement.end_ns, NOON - 60 * NS_PER_S);
    assert_false(placement.uncertain);
}

TEST(a_clock_that_has_since_been_set_dates_the_batch_without_the_links_delay)
{
    assert_int_equal(place(40 * NS_PER_S, BOOT " 100000000000 1772366399000000000").end_ns,
                     NOON - 61 * NS_PER_S);
}

TEST(a_batch_from_another_boot_keeps_its_own_time_and_is_flagged_if_that_is_absurd)
{
    const char *other_boot = "ffffffffffffffffffffffffffffffff 100000000000 5";
    assert_true(place(40 * NS_PER_S, other_boot).uncertain);
    assert_true(place(INT64_MAX, NULL).uncertain);
    assert_false(place(NOON - NS_PER_S, "nonsense").uncertain);
    assert_int_equal(place(NOON - NS_PER_S, other_boot).end_ns, NOON - NS_PER_S);
}

RUN_TESTS(CASE(times_read_as_people_write_them), CASE(a_batch_from_1970_is_placed_by_its_age),
          CASE(a_clock_that_has_since_been_set_dates_the_batch_without_the_links_delay),
          CASE(a_batch_from_another_boot_keeps_its_own_time_and_is_flagged_if_that_is_absurd))
