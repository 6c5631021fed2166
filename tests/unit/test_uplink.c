#include <stdio.h>

#include "agent/courier/http_answer.h"
#include "agent/courier/proxy.h"
#include "tests/unit/unit.h"

static struct error error;

TEST(no_proxy_covers_domains_addresses_and_networks)
{
    static const struct {
        const char *list;
        const char *url;
        bool covers;
    } cases[] = {
        {"", "https://box", false},
        {"*", "https://box", true},
        {"example.org", "https://a.EXAMPLE.org.", true},
        {"other, .example.org", "https://example.org", true},
        {"*.example.org", "https://a.b.example.org", true},
        {"example.org", "https://badexample.org", false},
        {"a.example.org,,.", "https://example.org", false},
        {"box:443", "https://box", true},
        {"box:7650", "https://box", false},
        {"0.0.1", "https://10.0.0.1", false},
        {"10.0.0.0/9", "https://10.127.0.1", true},
        {"10.0.0.0/9", "https://10.128.0.1", false},
        {"10.0.0.0/33 ::/0", "https://10.0.0.0", false},
        {"fd00:0::1", "https://[fd00::1]", true},
        {"[fd00::1]:9", "https://[fd00::1]:9", true},
        {"fc00::/7", "https://[fd00::1]", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url;
        assert_int_equal(url_parse(&url, cases[i].url, &error), 0);
        assert_int_equal(proxy_list_covers(cases[i].list, &url), cases[i].covers);
    }
}

TEST(a_proxys_password_is_unescaped_and_kept_out_of_its_url)
{
    struct proxy proxy;
    assert_int_equal(proxy_parse(&proxy, "http://Aladdin:open%20sesame@[::1]:3128/", &error), 0);
    assert_string_equal(proxy.credentials, "QWxhZGRpbjpvcGVuIHNlc2FtZQ=="); /* RFC 7617's example */
    assert_string_equal(proxy.url.text, "http://[::1]:3128/");
    assert_true(proxy_parse(&proxy, "socks5://box:1080", &error) < 0);
    assert_true(proxy_parse(&proxy, "https://box:3128", &error) < 0);
}

TEST(a_dated_retry_after_is_a_wait_unless_only_a_wrong_clock_could_tell)
{
    const int64_t example_s = 784111777; /* RFC 9110's date: Sun, 06 Nov 1994 08:49:37 GMT */
    const struct {
        const char *fields;
        int64_t clock_s;
        uint32_t wait_s;
    } cases[] = {
        {"Retry-After: Sun, 06 Nov 1994 08:49:37 GMT", example_s - 30, 30},
        {"Retry-After: Sunday, 06-Nov-94 08:49:37 GMT", example_s - 30, 30},
        {"Retry-After: Sun Nov  6 08:49:37 1994", example_s - 30, 30},
        {"Retry-After: Sun, 06 Nov 1994 08:49:37 GMT", example_s + 1, 0},
        {"Retry-After: Sun, 06 Nov 1994 08:49:37 GMT", 100, 0},
        {"Retry-After: Wed, 01 Mar 2028 00:00:05 GMT\r\ndate: Mon, 28 Feb 2028 23:59:55 GMT", 100, 86410},
        {"Date: Sun, 06 Nov 1994 08:49:38 GMT\r\nRetry-After: Sun, 06 Nov 1994 08:49:37 GMT", example_s - 30,
         0},
        {"Date: Sun, 06 Nov 1994 08:49:37 GMT\r\nRetry-After: 7", 100, 7},
        {"Retry-After: Sun, 06 Nov 1994 08:49:37 PST", example_s - 30, 0},
        {"Retry-After: soon", -30, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[256];
        struct http_answer answer;
        int size = snprintf(text, sizeof(text), "HTTP/1.1 503 Busy\r\n%s\r\n\r\n", cases[i].fields);
        assert_int_equal(http_answer_parse(&answer, (uint8_t *)text, (size_t)size, true), HTTP_COMPLETE);
        http_answer_resolve_wait(&answer, cases[i].clock_s);
        assert_int_equal(answer.retry_after_s, cases[i].wait_s);
    }
}

RUN_TESTS(CASE(a_dated_retry_after_is_a_wait_unless_only_a_wrong_clock_could_tell),
          CASE(no_proxy_covers_domains_addresses_and_networks),
          CASE(a_proxys_password_is_unescaped_and_kept_out_of_its_url))
