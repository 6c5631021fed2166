#include "agent/sampler/state_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/linux/files.h"

#define SOCKET_NAME "status.sock"

/* A socket's address holds about 100 bytes, so a longer path goes through the folder's descriptor. */
static struct sockaddr_un address_in(const char *path, int folder_fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (snprintf(address.sun_path, sizeof(address.sun_path), "%s/" SOCKET_NAME, path) >=
        (int)sizeof(address.sun_path))
        snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET_NAME, folder_fd);
    return address;
}

static int open_making(const char *path)
{
    char parent[512];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
        mkdir(parent, 0755);
    }
    if (mkdir(path, 0750) < 0 && errno != EEXIST)
        return -1;
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int claim(struct state_dir *state, const char *path, struct error *error)
{
    state->folder_fd = open_making(path);
    if (state->folder_fd < 0)
        return error_set(error, errno,
                         "cannot use the state folder %s: %m. Give --state-dir one that can be written",
                         path);
    if (flock(state->folder_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(error, EBUSY,
                         "another agent is running with the state folder %s. Give this one its own "
                         "--state-dir",
                         path);
    struct sockaddr_un address = address_in(path, state->folder_fd);
    unlinkat(state->folder_fd, SOCKET_NAME, 0);
    state->listen_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (state->listen_fd < 0 || bind(state->listen_fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(state->listen_fd, 8) < 0)
        return error_set(error, errno,
                         "cannot make the status socket in %s: %m. Give --state-dir a folder that can "
                         "be written",
                         path);
    return 0;
}

int state_dir_claim(struct state_dir *state, const char *path, struct error *error)
{
    *state = (struct state_dir){-1, -1};
    int result = claim(state, path, error);
    if (result < 0) {
        file_close(&state->listen_fd);
        file_close(&state->folder_fd);
    }
    return result;
}

void state_dir_release(struct state_dir *state)
{
    if (state->listen_fd >= 0)
        unlinkat(state->folder_fd, SOCKET_NAME, 0);
    file_close(&state->listen_fd);
    file_close(&state->folder_fd);
}

int state_dir_connect(const char *path, struct error *error)
{
    int folder_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct sockaddr_un address = address_in(path, folder_fd);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int failure = fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? errno : 0;
    file_close(&folder_fd);
    if (!failure)
        return fd;
    file_close(&fd);
    if (failure == EACCES)
        return error_set(error, failure,
                         "not permitted to reach the agent in %s. Run this as the agent's user", path);
    return error_set(error, failure,
                     "no agent is running with the state folder %s. Start one, or give its --state-dir",
                     path);
}
