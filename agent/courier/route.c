#include "agent/courier/route.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "agent/linux/library_pool.h"
#include "agent/linux/small_file.h"
#include "common/clock.h"
#include "common/text.h"
#include "common/token_file.h"

/* 2025-01-01: this code is younger than that. */
#define EARLIEST_S INT64_C(1735689600)

enum {
    /* The courier's part of the library pool, for an acknowledgement or a name lookup, and the lookup's
     * stacks. */
    PLAIN_BYTES = 40 * 1024,
    /* The lookup's stacks, and the supervisor's part of the pool, where it checks a key. */
    HANDSHAKE_BYTES = 28 * 1024,
};

union descriptor_message {
    struct cmsghdr header;
    uint8_t bytes[CMSG_SPACE(sizeof(int))];
};

size_t route_budget_bytes(const struct url *collector)
{
    /* The supervisor and the courier each have a route. */
    if (!collector->secure)
        return PLAIN_BYTES + 2 * offsetof(struct route, credentials);
    return LIBRARY_POOL_BYTES + HANDSHAKE_BYTES + 2 * sizeof(struct route);
}

/* Files are written by machines that know the time, and keep their dates over a power cut. */
static void learn_time(struct known_time *known, const struct route_request *request)
{
    const char *paths[] = {"/proc/self/exe", credentials_ca_path(&request->files), request->files.cert,
                           request->token_file};
    *known = (struct known_time){EARLIEST_S, clock_ns(CLOCK_BOOTTIME) / NS_PER_S, "the agent"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat status;
        if (!paths[i] || stat(paths[i], &status) < 0 || status.st_mtime <= known->wall_s)
            continue;
        known->wall_s = status.st_mtime;
        text_copy(known->source, sizeof(known->source), i ? paths[i] : "the agent");
    }
}

static int fill(struct route *route, const struct route_request *request, struct error *error)
{
    const struct credential_files *files = &request->files;
    if (files->key[0] && !files->cert[0])
        return error_set(error, EINVAL, "--key needs --cert, the certificate that goes with it");
    if (!route->collector.secure && (files->ca[0] || files->cert[0]))
        return error_set(error, EINVAL, "--%s has no effect on %s; write https://, or leave it out",
                         files->ca[0] ? "ca" : "cert", route->collector.text);
    if (request->token_file[0] &&
        token_file_read(request->token_file, route->token, sizeof(route->token), error) < 0) {
        error_prefix(error, "--token-file: ");
        return -EINVAL;
    }
    route->marks = request->marks;
    int result = proxy_choose(&route->proxy, request->proxy, &route->collector, error);
    if (result < 0 || !route->collector.secure)
        return result;
    learn_time(&route->known, request);
    return credentials_load(&route->credentials, files, error);
}

struct route *route_load(const struct url *collector, const struct route_request *request, uint64_t max_rate,
                         struct error *error)
{
    /* Pages of its own: they cost nothing until they are used, and stay out of core dumps. */
    struct route *route =
        mmap(NULL, sizeof(*route), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (route == MAP_FAILED) {
        error_write(error, "no memory for the uplink's settings");
        return NULL;
    }
    madvise(route, sizeof(*route), MADV_DONTDUMP);
    route->collector = *collector;
    route->max_rate = max_rate;
    route->credentials.bundle_fd = -1;
    if (!collector->host[0] || fill(route, request, error) == 0)
        return route;
    route_free(route);
    return NULL;
}

void route_free(struct route *route)
{
    if (!route)
        return;
    file_close(&route->credentials.bundle_fd);
    munmap(route, sizeof(*route));
}

int route_send(const struct route *route, int routes)
{
    union descriptor_message control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct iovec part = {(void *)route, offsetof(struct route, credentials.der) + route->credentials.used};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (route->credentials.bundle_fd >= 0) {
        memcpy(CMSG_DATA(&control.header), &route->credentials.bundle_fd, sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof(control.bytes);
    }
    return sendmsg(routes, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

bool route_receive(struct route *route, int routes)
{
    union descriptor_message control = {0};
    struct iovec part = {route, sizeof(*route)};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof(control.bytes)};
    int old_fd = route->credentials.bundle_fd;
    if (recvmsg(routes, &message, MSG_DONTWAIT) <= 0)
        return false;
    file_close(&old_fd);
    route->credentials.bundle_fd = -1;
    if (control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&route->credentials.bundle_fd, CMSG_DATA(&control.header), sizeof(int));
    return true;
}
