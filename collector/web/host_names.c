#include "collector/web/host_names.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

struct name {
    char text[256];
};

/* Without its port, its brackets or its final dot. Empty if it is not of the form HOST or HOST:PORT. */
static struct name name_of(const char *host)
{
    struct name name = {""};
    bool in_brackets = *host == '[';
    const char *start = host + in_brackets;
    size_t size = strspn(start, in_brackets ? NAME_LETTERS ":" : NAME_LETTERS);
    const char *rest = start + size;
    if (in_brackets && *rest++ != ']')
        return name;
    if (*rest == ':')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (rest[strspn(rest, " \t")] || size >= sizeof(name.text))
        return name;
    if (size && start[size - 1] == '.')
        size--;
    memcpy(name.text, start, size);
    return name;
}

static bool is_address(const char *name)
{
    struct in6_addr address;
    return inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1;
}

int host_names_add(void *names, const char *value, struct error *error)
{
    struct host_names *hosts = names;
    if (!*name_of(value).text)
        return error_set(error, EINVAL,
                         "'%s' is not a host name; write one like perf.example.com, and repeat the flag for "
                         "another",
                         value);
    *BUFFER_PUSH(&hosts->given, const char *) = value;
    hosts->are_checked = true;
    return 0;
}

bool host_names_allow(const struct host_names *names, const char *host, struct error *error)
{
    if (!names->are_checked || !host)
        return true;
    struct name name = name_of(host);
    if (!*name.text) {
        error_write(error, "the header Host is not HOST or HOST:PORT");
        return false;
    }
    if (is_address(name.text) || strcasecmp(name.text, "localhost") == 0)
        return true;
    for (size_t i = 0; i < BUFFER_COUNT(&names->given, const char *); i++)
        if (strcasecmp(name.text, name_of(BUFFER_ITEMS(&names->given, const char *)[i]).text) == 0)
            return true;
    error_write(error,
                "the collector was not given the name '%s', which could be a web page's. Use its address, or "
                "if the name is yours, start `serve` with --allow-host %s",
                name.text, name.text);
    return false;
}
