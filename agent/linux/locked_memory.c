#include "agent/linux/locked_memory.h"

#include <errno.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/linux/small_file.h"
#include "common/text.h"

enum {
    /* Debian reserves it and systemd leaves it unused. The courier's would not do: the same would befall that
     * user's other processes, and they could signal the sampler. */
    ACCOUNT_UID = 65523,
    ROOT_UID = 0,
    UNCHANGED = -1,
};

static bool is_root(void)
{
    return getuid() == ROOT_UID && geteuid() == ROOT_UID;
}

/* The bare call acts on this thread alone, where libc's would signal every other. The effective id stays
 * root's, so no capability is lost. */
static bool set_ids(int real, int saved)
{
#ifdef SYS_setresuid32 /* the other takes ids of 16 bits */
    return syscall(SYS_setresuid32, real, UNCHANGED, saved) == 0;
#else
    return syscall(SYS_setresuid, real, UNCHANGED, saved) == 0;
#endif
}

void locked_memory_reserve_account(void)
{
    if (is_root())
        set_ids(UNCHANGED, ACCOUNT_UID);
}

bool locked_memory_divert(void)
{
    return is_root() && set_ids(ACCOUNT_UID, UNCHANGED);
}

void locked_memory_end_diversion(bool diverted)
{
    if (diverted)
        set_ids(ROOT_UID, UNCHANGED);
}

/* Not through libbpf, which would raise the limit again. */
static int create_smallest_map(void)
{
    union bpf_attr attr;
    memset(&attr, 0, sizeof(attr));
    attr.map_type = BPF_MAP_TYPE_ARRAY;
    attr.key_size = attr.value_size = sizeof(uint32_t);
    attr.max_entries = 1;
    long fd = syscall(SYS_bpf, BPF_MAP_CREATE, &attr, sizeof(attr));
    return fd < 0 ? -errno : (int)fd;
}

bool locked_memory_limits_bpf(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 ||
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, limit.rlim_max}) < 0)
        return true;
    int fd = create_smallest_map();
    setrlimit(RLIMIT_MEMLOCK, &limit);
    bool refused = fd == -EPERM;
    file_close(&fd);
    return refused;
}

bool locked_memory_burdens_root(void)
{
    bool diverted = locked_memory_divert();
    locked_memory_end_diversion(diverted);
    return !diverted && getuid() == ROOT_UID && locked_memory_limits_bpf();
}

bool locked_memory_is_unlimited_for(uint32_t pid)
{
    bool unlimited = false;
    struct lines lines;
    lines_open(&lines, "/proc/%u/limits", pid);
    for (const char *line; (line = lines_next(&lines));) {
        const char *limits = text_after(line, "Max locked memory");
        if (limits) /* the soft one comes first */
            unlimited = text_after(limits + strspn(limits, " "), "unlimited");
    }
    lines_close(&lines);
    return unlimited;
}
