#include "agent/linux/limits.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static void raise_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
}

void limits_adjust(void)
{
    raise_limit(RLIMIT_NOFILE); /* each CPU takes several descriptors */
    /* Rings count as locked memory, and so do BPF maps before Linux 5.11. */
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0)
        raise_limit(RLIMIT_MEMLOCK);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* one huge page would be most of the budget */
    /* A failed write should be an error. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
}
