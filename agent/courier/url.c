#include "agent/courier/url.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"
#include "common/units.h"

#define ROUTE "/v1/batches"

static bool is_plain(const char *text)
{
    for (; *text; text++)
        if (*text <= ' ' || *text > '~' || *text == '?' || *text == '#')
            return false;
    return true;
}

size_t url_address(const char *host, uint8_t address[16])
{
    return inet_pton(AF_INET, host, address) == 1 ? 4 : inet_pton(AF_INET6, host, address) == 1 ? 16 : 0;
}

static bool split_authority(struct url *url)
{
    const char *host = url->authority;
    bool bracketed = *host == '[';
    host += bracketed;
    size_t size = strcspn(host, bracketed ? "]" : ":");
    if (!size || size >= sizeof(url->host) || (bracketed && !host[size]))
        return false;
    memcpy(url->host, host, size);
    if (bracketed && url_address(url->host, (uint8_t[16]){0}) != 16)
        return false;
    const char *rest = host + size + bracketed;
    uint64_t port = url->secure ? 443 : 80;
    struct error ignored;
    if (*rest && (*rest != ':' || units_parse_count(rest + 1, 1, UINT16_MAX, &port, &ignored) < 0))
        return false;
    snprintf(url->port, sizeof(url->port), "%u", (uint16_t)port);
    return true;
}

static void cut_suffix(char *text, const char *suffix)
{
    size_t size = strlen(text);
    if (size >= strlen(suffix) && strcmp(text + size - strlen(suffix), suffix) == 0)
        text[size - strlen(suffix)] = '\0';
}

int url_parse(struct url *url, const char *text, struct error *error)
{
    *url = (struct url){0};
    if (strpbrk(text, "@?"))
        return error_set(
            error, EINVAL,
            "the URL cannot hold a password or a query; put a token in a file, and give --token-file");
    url->secure = strncasecmp(text, "https://", 8) == 0;
    if ((url->secure || strncasecmp(text, "http://", 7) == 0) && is_plain(text) &&
        text_copy(url->text, sizeof(url->text), text)) {
        const char *authority = strchr(text, '/') + 2;
        size_t size = strcspn(authority, "/");
        memcpy(url->authority, authority, LESSER(size, sizeof(url->authority) - 1));
        if (size < sizeof(url->authority) && split_authority(url) &&
            text_copy(url->prefix, sizeof(url->prefix), authority + size)) {
            cut_suffix(url->prefix, "/");
            cut_suffix(url->prefix, ROUTE);
            return 0;
        }
    }
    return error_set(
        error, EINVAL,
        "'%s' is not a collector's URL; write one like https://collector:7650 or http://[fd00::1]:7650",
        text);
}
