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

RUN_TESTS(CASE(no_proxy_covers_domains_addresses_and_networks),
          CASE(a_proxys_password_is_unescaped_and_kept_out_of_its_url))
