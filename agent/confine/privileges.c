#include "agent/confine/privileges.h"

#include <errno.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/linux/small_file.h"
#include "common/log.h"
#include "common/text.h"
#include "common/units.h"

enum {
    NOBODY = 65534 /* for a box that has no such name */
};

int privileges_keep(uint64_t capabilities, struct error *error)
{
    /* This takes CAP_SETPCAP. Without that, no_new_privs does the same job. */
    for (int bit = 0; bit < 64 && prctl(PR_CAPBSET_DROP, bit, 0, 0, 0) == 0; bit++)
        continue;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[2] = {0};
    long result = syscall(SYS_capget, &header, halves);
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        uint32_t kept = halves[i].permitted & (uint32_t)(capabilities >> 32 * i);
        halves[i] = (struct __user_cap_data_struct){.effective = kept, .permitted = kept};
    }
    if (result < 0 || syscall(SYS_capset, &header, halves) < 0)
        return error_set(error, errno,
                         "cannot give up capabilities: %m. Whatever confines the agent must allow capset");
    return 0;
}

static bool read_id(const char *text, unsigned *id)
{
    uint64_t number;
    struct error ignored;
    if (!text || units_parse_count(text, 0, UINT32_MAX - 1, &number, &ignored) < 0)
        return false;
    *id = (unsigned)number;
    return true;
}

/* Not getpwnam, which would bring in stdio's allocations and a client for nscd. */
static bool find_in_passwd(struct user *user, const char *name)
{
    struct lines lines;
    bool found = false;
    lines_open(&lines, "/etc/passwd");
    for (char *line; !found && (line = lines_next(&lines));) {
        const char *fields[4];
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = strsep(&line, ":");
        found = fields[3] && (strcmp(fields[0], name) == 0 || strcmp(fields[2], name) == 0) &&
                read_id(fields[2], &user->uid) && read_id(fields[3], &user->gid);
    }
    lines_close(&lines);
    return found;
}

static int user_find(struct user *user, const char *name, struct error *error)
{
    char numbers[32];
    char *group = numbers;
    text_copy(numbers, sizeof(numbers), name);
    strsep(&group, ":");
    if (find_in_passwd(user, name) ||
        (read_id(numbers, &user->uid) && read_id(group ? group : numbers, &user->gid)))
        return 0;
    *user = (struct user){NOBODY, NOBODY};
    if (strcmp(name, "nobody") == 0)
        return 0;
    return error_set(error, EINVAL, "/etc/passwd has no user '%s'; add one, or write UID or UID:GID", name);
}

int user_become(struct user user)
{
    if (user.uid == geteuid() && user.gid == getegid())
        return 0;
    return setgroups(0, NULL) < 0 || setresgid(user.gid, user.gid, user.gid) < 0 ||
                   setresuid(user.uid, user.uid, user.uid) < 0
               ? -errno
               : 0;
}

/* It can fail in too many ways to foresee: capabilities, user namespaces, security modules. */
static int try_becoming(struct user user)
{
    int status;
    pid_t pid = fork();
    if (pid == 0)
        _exit(-user_become(user));
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return -errno;
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EPERM;
}

int user_choose(struct user *user, const char *name, struct error *error)
{
    const struct user own = {geteuid(), getegid()};
    *user = own;
    if (!*name && own.uid != 0)
        return 0;
    int result = user_find(user, *name ? name : "nobody", error);
    if (result < 0 || (result = try_becoming(*user)) == 0)
        return result;
    if (*name)
        return error_set(error, -result,
                         "cannot run the courier as %s: %s. --user needs CAP_SETUID and CAP_SETGID", name,
                         strerror(-result));
    log_warning("the courier stays root, without capabilities, as it cannot become nobody: %s",
                strerror(-result));
    *user = own;
    return 0;
}
