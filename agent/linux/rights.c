#include "agent/linux/rights.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/linux/cpus.h"
#include "common/log.h"

static void raise_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
}

bool rights_capable(uint64_t capabilities)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[2] = {0};
    syscall(SYS_capget, &header, held);
    return ((uint64_t)held[1].effective << 32 | held[0].effective) & capabilities;
}

size_t rights_lockable_bytes(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    bool unlimited = rights_capable(CAPABILITY(IPC_LOCK) | CAPABILITY(SYS_RESOURCE));
    return unlimited ? INT32_MAX : LESSER(limit.rlim_max, INT32_MAX);
}

/* With fewer the agent may still start, and then be unable to open what it wants to name. */
static void check_descriptors(void)
{
    struct rlimit files;
    struct cpus present = cpus_present();
    unsigned needed = 64 + 4 * cpus_count(&present);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < needed)
        log_warning("only %lu descriptors may be open, so names and features may be missing. Raise "
                    "RLIMIT_NOFILE (ulimit -n) to %u",
                    (unsigned long)files.rlim_cur, needed);
}

void rights_adjust(bool samples)
{
    raise_limit(RLIMIT_NOFILE); /* each CPU takes several descriptors */
    if (samples)
        check_descriptors();
    /* Rings count as locked memory, and so do BPF maps before Linux 5.11. */
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0)
        raise_limit(RLIMIT_MEMLOCK);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* one huge page would be most of the budget */
    /* A failed write should be an error. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
}
