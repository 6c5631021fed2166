#include "agent/courier/proxy.h"

#include <errno.h>
#include <mbedtls/base64.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"
#include "common/units.h"

static void encode_credentials(struct proxy *proxy, const char *start, const char *end)
{
    uint8_t plain[PROXY_TEXT_BYTES];
    size_t size = 0;
    for (const char *at = start; at < end; size++) {
        bool escaped = *at == '%' && end - at >= 3 && at[1] != '-' && text_from_hex(plain + size, 1, at + 1);
        if (!escaped)
            plain[size] = (uint8_t)*at;
        at += escaped ? 3 : 1;
    }
    if (!memchr(start, ':', (size_t)(end - start)))
        plain[size++] = ':';
    mbedtls_base64_encode((uint8_t *)proxy->credentials, sizeof(proxy->credentials), &size, plain, size);
}

int proxy_parse(struct proxy *proxy, const char *text, struct error *error)
{
    *proxy = (struct proxy){0};
    if (strcasecmp(text, "none") == 0)
        return 0;
    const char *start = strncasecmp(text, "http://", 7) == 0 ? text + 7 : text;
    const char *at = strrchr(start, '@');
    char bare[PROXY_TEXT_BYTES + 8];
    snprintf(bare, sizeof(bare), "http://%s", at ? at + 1 : start);
    if (strlen(text) >= PROXY_TEXT_BYTES || strstr(start, "://") || url_parse(&proxy->url, bare, error) < 0 ||
        proxy->url.prefix[0])
        return error_set(error, EINVAL, "this is not an HTTP proxy's URL; write one like http://proxy:3128");
    if (at)
        encode_credentials(proxy, start, at);
    return 0;
}

static bool network_covers(char *entry, const uint8_t *address, size_t size)
{
    uint8_t network[16];
    uint64_t bits = 8 * size;
    struct error ignored;
    if (url_address(strsep(&entry, "/"), network) != size ||
        (entry && units_parse_count(entry, 0, 8 * size, &bits, &ignored) < 0))
        return false;
    return memcmp(network, address, bits / 8) == 0 &&
           (bits % 8 == 0 || (network[bits / 8] ^ address[bits / 8]) >> (8 - bits % 8) == 0);
}

static size_t length_undotted(const char *name)
{
    size_t size = strlen(name);
    return size - (size && name[size - 1] == '.');
}

static bool domain_covers(const char *entry, const char *host)
{
    entry += strspn(entry, "*.");
    size_t size = length_undotted(entry);
    size_t host_size = length_undotted(host);
    if (!size || size > host_size)
        return false;
    const char *tail = host + host_size - size;
    return strncasecmp(tail, entry, size) == 0 && (tail == host || tail[-1] == '.');
}

static bool entry_covers(char *entry, const struct url *url)
{
    char *colon = strrchr(entry, ':');
    if (colon && colon > entry && (colon[-1] == ']' || colon == strchr(entry, ':'))) {
        *colon = '\0';
        if (strcmp(colon + 1, url->port) != 0)
            return false;
    }
    entry += *entry == '[';
    entry[strcspn(entry, "]")] = '\0';
    uint8_t address[16];
    size_t size = url_address(url->host, address);
    return strcmp(entry, "*") == 0 ||
           (size ? network_covers(entry, address, size) : domain_covers(entry, url->host));
}

bool proxy_list_covers(const char *list, const struct url *url)
{
    for (size_t size; *list; list += size + strspn(list + size, ", \t")) {
        char entry[sizeof(url->text)];
        size = strcspn(list, ", \t");
        snprintf(entry, sizeof(entry), "%.*s", (int)size, list);
        if (entry_covers(entry, url))
            return true;
    }
    return false;
}

static const char *variable(const char *lower, const char *upper)
{
    const char *value = getenv(lower);
    if (!value || !*value)
        value = getenv(upper);
    return value ? value : "";
}

int proxy_choose(struct proxy *proxy, const char *given, const struct url *collector, struct error *error)
{
    if (*given)
        return proxy_parse(proxy, given, error);
    const char *text = variable("https_proxy", "HTTPS_PROXY");
    bool applies =
        *text && collector->secure && !proxy_list_covers(variable("no_proxy", "NO_PROXY"), collector);
    int result = proxy_parse(proxy, applies ? text : "none", error);
    if (result < 0)
        error_prefix(error, "https_proxy in the environment: ");
    return result;
}
