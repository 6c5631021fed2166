#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "collector/cli/commands.h"
#include "collector/cli/serve_options.h"
#include "collector/debuginfo/library.h"
#include "collector/store/keeper.h"
#include "collector/web/server.h"
#include "common/log.h"

static bool is_loopback(const struct addrinfo *address)
{
    if (address->ai_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address->ai_addr)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    const struct in6_addr *six = &((const struct sockaddr_in6 *)address->ai_addr)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(six) || (IN6_IS_ADDR_V4MAPPED(six) && six->s6_addr[12] == IN_LOOPBACKNET);
}

static int check_exposure(const struct serve_options *options, struct error *error)
{
    if (access_is_open(&options->files) && !options->no_auth)
        return error_set(error, EPERM,
                         "--listen is beyond loopback, where anyone could send and read profiles. Run `init` "
                         "and give --keys DIR; or give --token-file FILE or --client-ca FILE, or --no-auth "
                         "if the network is trusted");
    if (options->no_auth)
        log_warning("there is no authentication: whoever can reach this address can send and read profiles");
    else if (!options->files.cert)
        log_warning("tokens cross the network in the clear; give --cert and --key, unless a proxy adds TLS");
    return 0;
}

static int bind_to(const struct addrinfo *found, const struct address *address, struct error *error)
{
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    error_write(error, "cannot listen on %s:%s: %m. Choose another address with --listen", address->host,
                address->port);
    if (fd >= 0)
        close(fd);
    return -EIO;
}

/* Loopback is all that guards a collector without credentials, and a browser reaches it for any page. */
static void guard_host_names(struct serve_options *options, bool on_loopback)
{
    struct host_names *hosts = &options->limits.hosts;
    hosts->are_checked |= on_loopback && access_is_open(&options->files);
    *BUFFER_PUSH(&hosts->given, const char *) = options->listen.host;
}

/* Fails with -EPERM for an address that the flags do not allow. */
static int listen_on(struct serve_options *options, struct error *error)
{
    const struct address *address = &options->listen;
    struct addrinfo *found;
    int result = getaddrinfo(address->host[0] ? address->host : NULL, address->port,
                             &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE}, &found);
    if (result != 0)
        return error_set(error, EINVAL, "cannot resolve %s: %s", address->host, gai_strerror(result));
    guard_host_names(options, is_loopback(found));
    if (!is_loopback(found))
        result = check_exposure(options, error);
    if (result == 0)
        result = bind_to(found, address, error);
    freeaddrinfo(found);
    return result;
}

static void announce(int fd, const struct serve_options *options)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof(bound);
    struct address address = {0};
    getsockname(fd, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, address.host, sizeof(address.host), address.port,
                sizeof(address.port), NI_NUMERICHOST | NI_NUMERICSERV);
    bool ipv6 = strchr(address.host, ':');
    log_info("storing in %s; ready on %s://%s%s%s:%s",
             options->place.folder ? options->place.folder : "ClickHouse",
             options->files.cert ? "https" : "http", ipv6 ? "[" : "", address.host, ipv6 ? "]" : "",
             address.port);
}

static void reload(struct access *access)
{
    struct error error;
    if (access_load(access, &error) < 0)
        log_error("the old tokens and certificates stay in use: %s", error.text);
    else
        log_info("reloaded the tokens and certificates");
}

static void run_until_stopped(struct server *server, int signal_fd)
{
    for (;;) {
        struct signalfd_siginfo received;
        server_run_until(server, signal_fd);
        if (read(signal_fd, &received, sizeof(received)) != sizeof(received) || received.ssi_signo != SIGHUP)
            return;
        reload(server->access);
    }
}

static int catch_signals(struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    return fd < 0 ? error_set(error, errno, "cannot wait for signals: %m") : fd;
}

/* Returns the exit status. */
static int serve(struct serve_options *options, struct access *access, struct error *error)
{
    int signal_fd = catch_signals(error);
    if (signal_fd < 0)
        return EXIT_FAILURE;
    if (access_load(access, error) < 0)
        return EXIT_USAGE;
    int fd = listen_on(options, error);
    if (fd < 0)
        return fd == -EPERM ? EXIT_USAGE : EXIT_FAILURE;
    struct server server;
    struct library *library;
    int result = library_open(&library, &options->symbols, false, error);
    if (result == 0)
        result = server_start(&server, fd, &options->place, library, access, &options->limits, error);
    if (result == 0) {
        struct keeper keeper;
        result = keeper_start(&keeper, &options->place, &options->policy, error);
        if (result == 0) {
            announce(fd, options);
            run_until_stopped(&server, signal_fd);
            keeper_stop(&keeper);
        }
        server_stop(&server);
    }
    library_close(library);
    return result == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_serve(int argc, char **argv)
{
    struct serve_options options;
    int status;
    if (!serve_options_read(&options, argc, argv, &status)) {
        serve_options_free(&options);
        return status;
    }
    struct access access;
    struct error error;
    access_init(&access, &options.files);
    status = serve(&options, &access, &error);
    if (status != EXIT_SUCCESS)
        log_error("%s", error.text);
    access_free(&access);
    serve_options_free(&options);
    return status;
}
