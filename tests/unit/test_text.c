#include "agent/courier/url.h"
#include "agent/linux/cpus.h"
#include "common/text.h"
#include "common/units.h"
#include "tests/unit/unit.h"

static struct error error;

TEST(durations_and_sizes_read_as_the_contract_writes_them)
{
    static const struct {
        const char *text;
        int64_t value;
    } durations[] = {{"500ms", 500000000},  {"10s", 10000000000},    {"5m", 300000000000},
                     {"2h", 7200000000000}, {"7d", 604800000000000}, {"3", 3000000000},
                     {"1.5 S", 1500000000}},
      sizes[] = {{"512K", 524288}, {"4M", 4194304}, {"1G", 1073741824}, {"77", 77}, {"2.5 mib", 2621440}};
    for (size_t i = 0; i < COUNT_OF(durations); i++) {
        int64_t value;
        assert_int_equal(units_parse_duration(durations[i].text, &value, &error), 0);
        assert_int_equal(value, durations[i].value);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint64_t value;
        assert_int_equal(units_parse_size(sizes[i].text, &value, &error), 0);
        assert_int_equal(value, sizes[i].value);
    }
}

TEST(a_size_that_is_ambiguous_negative_or_too_large_is_refused)
{
    static const char *const texts[] = {"",   "M",   "-1",           "1.000", "1,5M",
                                        "4X", "1e6", "99999999999G", "1..2M", "0x10"};
    uint64_t value;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_true(units_parse_size(texts[i], &value, &error) < 0);
}

TEST(escaping_keeps_text_and_disarms_the_rest)
{
    static const char *const pairs[][2] = {
        {"caf\xc3\xa9 \xf0\x9f\x99\x82", "caf\xc3\xa9 \xf0\x9f\x99\x82"},
        {"a;b\n\x1b[2J", "a\\x3bb\\x0a\\x1b[2J"},
        {"cut\xe2\x82", "cut\\xe2\\x82"},
        {"\xc0\xaf\xed\xa0\x80", "\\xc0\\xaf\\xed\\xa0\\x80"},
        {"\xc2\x9b\xe2\x80\xa8", "\\xc2\\x9b\\xe2\\x80\\xa8"},
    };
    char out[64];
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        text_escape(out, sizeof(out), pairs[i][0], strlen(pairs[i][0]), ";");
        assert_string_equal(out, pairs[i][1]);
    }
    assert_int_equal(text_escape(out, 4, "ab\xc3\xa9", 4, ""), 2);
}

TEST(the_nearest_spelling_is_found)
{
    static const char *const words[] = {"memory", "frequency", "interval", "label", "device", "duration"};
    static const char *const pairs[][2] = {
        {"memroy", "memory"}, {"freq", "frequency"}, {"labels", "label"}, {"INTERVALL", "interval"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct nearest nearest = {.word = pairs[i][0]};
        for (size_t j = 0; j < COUNT_OF(words); j++)
            nearest_offer(&nearest, words[j]);
        assert_string_equal(nearest.best, pairs[i][1]);
    }
}

TEST(sparse_cpu_lists_are_read_and_written)
{
    struct cpus cpus;
    char text[32];
    assert_int_equal(cpus_parse(&cpus, "0, 2-3,64 - 65,3\n", &error), 0);
    assert_int_equal(cpus_count(&cpus), 5);
    cpus_format(&cpus, text, sizeof(text));
    assert_string_equal(text, "0,2-3,64-65");
    static const char *const wrong[] = {"", "3-1", "1,", "a", "0-", "2048", "1;2"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_true(cpus_parse(&cpus, wrong[i], &error) < 0);
}

TEST(urls_give_a_host_a_port_and_a_prefix)
{
    static const char *const cases[][4] = {
        {"http://box:7650", "box", "7650", ""},
        {"HTTP://[::1]:9/fleet/", "::1", "9", "/fleet"},
        {"http://box/v1/batches", "box", "80", ""},
    };
    struct url url;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(url_parse(&url, cases[i][0], &error), 0);
        assert_string_equal(url.host, cases[i][1]);
        assert_string_equal(url.port, cases[i][2]);
        assert_string_equal(url.prefix, cases[i][3]);
    }
    static const char *const wrong[] = {"box:1",          "http://",     "http://a:0",
                                        "http://a:70000", "http://[::1", "http://a/\r\nX: 1"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_true(url_parse(&url, wrong[i], &error) < 0);
}

RUN_TESTS(CASE(durations_and_sizes_read_as_the_contract_writes_them),
          CASE(a_size_that_is_ambiguous_negative_or_too_large_is_refused),
          CASE(escaping_keeps_text_and_disarms_the_rest), CASE(the_nearest_spelling_is_found),
          CASE(sparse_cpu_lists_are_read_and_written), CASE(urls_give_a_host_a_port_and_a_prefix))
