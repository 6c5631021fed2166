#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/cli/commands.h"
#include "collector/web/server.h"
#include "common/log.h"
#include "common/text.h"
#include "common/units.h"

struct address {
    char host[256]; /* "" for every interface */
    char port[8];
};

struct serve_options {
    struct address listen;
    const char *data;
};

static int set_address(void *field, const char *value, struct error *error)
{
    struct address *address = field;
    const char *colon = strrchr(value, ':');
    uint64_t port;
    if (!colon || units_parse_count(colon + 1, 0, UINT16_MAX, &port, error) < 0)
        return error_set(error, EINVAL, "'%s' is not HOST:PORT; write one like 127.0.0.1:7650 or [::]:7650",
                         value);
    int brackets = *value == '[' && colon[-1] == ']';
    snprintf(address->host, sizeof(address->host), "%.*s", (int)(colon - value) - 2 * brackets,
             value + brackets);
    snprintf(address->port, sizeof(address->port), "%u", (uint16_t)port);
    return 0;
}

static const struct flag flags[] = {
    {"listen", "HOST:PORT", "Address to serve on; port 0 picks a free one (127.0.0.1:7650)", set_address,
     offsetof(struct serve_options, listen), false},
    {"data", "DIR", "Folder of the store; it is made if need be", flag_set_text,
     offsetof(struct serve_options, data), false},
    {0},
};

static int listen_on(const struct address *address, struct error *error)
{
    struct addrinfo *found;
    int result = getaddrinfo(address->host[0] ? address->host : NULL, address->port,
                             &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE}, &found);
    if (result != 0)
        return error_set(error, EINVAL, "cannot resolve %s: %s", address->host, gai_strerror(result));
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0) {
        result = error_set(error, errno, "cannot listen on %s:%s: %m. Choose another address with --listen",
                           address->host, address->port);
        if (fd >= 0)
            close(fd);
    }
    freeaddrinfo(found);
    return result < 0 ? result : fd;
}

static void announce(int fd, const char *data)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof(bound);
    struct address address = {0};
    getsockname(fd, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, address.host, sizeof(address.host), address.port,
                sizeof(address.port), NI_NUMERICHOST | NI_NUMERICSERV);
    if (!text_after(address.host, "127.") && strcmp(address.host, "::1") != 0)
        log_warning("there is no authentication: whoever can reach this address can send and read profiles");
    bool ipv6 = strchr(address.host, ':');
    log_info("storing in %s; ready on http://%s%s%s:%s", data, ipv6 ? "[" : "", address.host, ipv6 ? "]" : "",
             address.port);
}

int command_serve(int argc, char **argv)
{
    struct serve_options options = {.listen = {"127.0.0.1", "7650"}};
    struct command_line line = {
        .usage = "Usage: perfmote-collector serve --data DIR [--listen HOST:PORT]\n\nServes until SIGTERM or "
                 "SIGINT.",
        .sets = &(struct flag_set){.flags = flags, .target = &options},
        .set_count = 1,
    };
    int status;
    if (!flags_parse(&line, argc, argv, &status))
        return status;
    if (!options.data) {
        log_error("the store needs a folder: give --data DIR");
        return EXIT_USAGE;
    }
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    struct server server;
    struct error error;
    int fd = listen_on(&options.listen, &error);
    if (fd < 0 || server_start(&server, fd, options.data, &error) < 0) {
        log_error("%s", error.text);
        return EXIT_FAILURE;
    }
    announce(fd, options.data);
    sigwait(&stops, &status);
    server_stop(&server);
    return EXIT_SUCCESS;
}
