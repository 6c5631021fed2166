#include "agent/run/state_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/linux/small_file.h"
#include "common/log.h"
#include "common/units.h"

#define SOCKET_NAME "status.sock"
#define NO_SPOOL "there is no spool, so batches wait only in memory"
#define NO_STATUS "`perfmote status` will not find this agent"

enum {
    LOCK_PATIENCE_MS = 2000
};

/* A socket's address holds about 100 bytes, so a longer path goes through the folder's descriptor. */
static struct sockaddr_un address_in(const char *path, int folder_fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (snprintf(address.sun_path, sizeof(address.sun_path), "%s/" SOCKET_NAME, path) >=
        (int)sizeof(address.sun_path))
        snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET_NAME, folder_fd);
    return address;
}

/* A folder that a power cut may take away again would take the spool with it. */
static int make_folder(int parent_fd, const char *path, mode_t mode)
{
    bool made = mkdirat(parent_fd, path, mode) == 0;
    if (!made && errno != EEXIST)
        return -errno;
    int fd = openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int above_fd = made ? openat(fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (above_fd >= 0)
        fsync(above_fd);
    file_close(&above_fd);
    return fd;
}

static int make_path(const char *path)
{
    char parent[SETTING_PATH_BYTES];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
        int fd = access(parent, F_OK) < 0 ? make_folder(AT_FDCWD, parent, 0755) : -1;
        file_close(&fd);
    }
    return make_folder(AT_FDCWD, path, 0750);
}

static bool wants_spool(const struct settings *settings)
{
    return spool_plan_make(settings).cap_bytes;
}

/* The processes of an agent that has just been killed hold the lock until they have gone. */
static int lock(int fd, const struct settings *settings, struct error *error)
{
    bool patient = settings->state_dir_given || wants_spool(settings);
    for (int waited_ms = 0; flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK; waited_ms += 20) {
        if (!patient || waited_ms >= LOCK_PATIENCE_MS)
            return error_set(error, EBUSY,
                             "another agent is running with the state folder %s. Give this one its own "
                             "--state-dir",
                             settings->state_dir);
        usleep(20000);
    }
    return 0;
}

static int open_folder(struct state_dir *state, const struct settings *settings, struct error *error)
{
    int fd = make_path(settings->state_dir);
    if (fd < 0)
        return error_set(error, -fd,
                         "cannot use the state folder %s: %s. Give --state-dir one that can be written",
                         settings->state_dir, strerror(-fd));
    state->folder_fd = fd;
    return lock(fd, settings, error);
}

/* It has a lock of its own, since the courier keeps no other descriptor and may be the last to go. */
static int open_spool(struct state_dir *state, const struct settings *settings, struct error *error)
{
    struct spool_plan plan = spool_plan_make(settings);
    if (!plan.cap_bytes)
        return 0;
    int fd = make_folder(state->folder_fd, STATE_SPOOL_NAME, 0700);
    if (fd < 0)
        return error_set(error, -fd,
                         "cannot use %s/" STATE_SPOOL_NAME
                         ": %s. Give --state-dir a folder that can be written",
                         settings->state_dir, strerror(-fd));
    state->spool_fd = fd;
    int result = lock(fd, settings, error);
    if (result < 0) {
        file_close(&state->spool_fd);
        return result;
    }
    state->spool = plan;
    if (plan.in_ram)
        log_warning("%s is on a tmpfs, so " SPOOL_IN_RAM_EFFECT ". Its cap is %s. " SPOOL_IN_RAM_REMEDY,
                    settings->state_dir, units_size(plan.cap_bytes).text);
    return 0;
}

static int open_socket(struct state_dir *state, const char *path, struct error *error)
{
    struct sockaddr_un address = address_in(path, state->folder_fd);
    state->was_abandoned = unlinkat(state->folder_fd, SOCKET_NAME, 0) == 0;
    int stale = !state->was_abandoned && errno != ENOENT ? errno : 0;
    state->listen_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (state->listen_fd >= 0 && bind(state->listen_fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
        listen(state->listen_fd, 8) == 0)
        return 0;
    int failure = stale ? stale : errno;
    file_close(&state->listen_fd);
    return error_set(error, failure,
                     "cannot make the status socket in %s: %s. Give --state-dir a folder that can be written",
                     path, strerror(failure));
}

/* Logs a failure that the run can go on after, and then returns 0. */
static int weigh(int result, const struct settings *settings, const char *effect, const struct error *error)
{
    /* FAT, as on a memory card, has no sockets, and says EPERM. */
    bool of_disk =
        result == -EROFS || result == -ENOSPC || result == -EDQUOT || result == -EIO || result == -EPERM;
    if (result == 0 || (result == -EBUSY && wants_spool(settings)) || (settings->state_dir_given && !of_disk))
        return result;
    log_warning("%s: %s", effect, error->text);
    return 0;
}

int state_dir_claim(struct state_dir *state, const struct settings *settings, struct error *error)
{
    *state = (struct state_dir){.folder_fd = -1, .listen_fd = -1, .spool_fd = -1};
    if (settings->command.pid && !settings->state_dir_given)
        return 0;
    int result = open_folder(state, settings, error);
    if (result < 0) {
        state_dir_release(state);
        return weigh(result, settings, wants_spool(settings) ? NO_SPOOL ", and " NO_STATUS : NO_STATUS,
                     error);
    }
    if ((result = weigh(open_spool(state, settings, error), settings, NO_SPOOL, error)) < 0 ||
        (result = weigh(open_socket(state, settings->state_dir, error), settings, NO_STATUS, error)) < 0)
        state_dir_release(state);
    return result;
}

void state_dir_release(struct state_dir *state)
{
    if (state->listen_fd >= 0)
        unlinkat(state->folder_fd, SOCKET_NAME, 0);
    file_close(&state->listen_fd);
    file_close(&state->spool_fd);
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
