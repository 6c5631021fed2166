#include "agent/confine/policy.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "agent/confine/filter.h"
#include "common/log.h"

/* clang-format off */
#define ALLOW(name) {SYS_##name, 0, false, 0, 0}
#define ALLOW_MASKED(name, argument, mask, value) {SYS_##name, argument, false, mask, value}
#define ALLOW_WITH(name, argument, value) ALLOW_MASKED(name, argument, UINT32_MAX, value)
#define ALLOW_WITHOUT(name, argument, bits) ALLOW_MASKED(name, argument, bits, 0)
#define REFUSE_WITH(name, argument, value) {SYS_##name, argument, true, UINT32_MAX, value}
#define RULES_IF(applies, table) {table, (applies) ? COUNT_OF(table) : 0}

#if defined(__x86_64__) || defined(__arm__)
#define HAS_OLD_CALLS 1 /* such as open, beside openat */
#elif defined(__aarch64__)
#define HAS_OLD_CALLS 0
#else
#error "there is no list of system calls for this architecture"
#endif

/* A 32-bit C library makes the calls for large files, ids and times. It falls back to those for 32-bit times. */
#ifdef __arm__
#define ALLOW_WIDE(name, narrow_name) ALLOW(narrow_name)
#define ALLOW_TIMED(name, old_name, new_name) ALLOW(old_name), ALLOW(new_name)
#define SYS_MAP SYS_mmap2
#define SYS_CONTROL SYS_fcntl64
#define SYS_SET_USERS SYS_setresuid32
#else
#define ALLOW_WIDE(name, narrow_name) ALLOW(name)
#define ALLOW_TIMED(name, old_name, new_name) ALLOW(name)
#define SYS_MAP SYS_mmap
#define SYS_CONTROL SYS_fcntl
#define SYS_SET_USERS SYS_setresuid
#endif

#define WRITING (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)

static const struct filter_rule shared_rules[] = {
    ALLOW(read), ALLOW(pread64), ALLOW(readv), ALLOW(write), ALLOW(writev), ALLOW_WIDE(lseek, _llseek), ALLOW(close),
    ALLOW(recvfrom), ALLOW(recvmsg), ALLOW(sendto), ALLOW(sendmsg), ALLOW(getsockopt), ALLOW_TIMED(ppoll, ppoll, ppoll_time64),
    ALLOW_WIDE(fstat, fstat64), ALLOW_WIDE(newfstatat, fstatat64), ALLOW(statx), ALLOW_WIDE(fstatfs, fstatfs64), ALLOW(getdents64),
    ALLOW_WITHOUT(openat, 2, WRITING),
    /* Not F_SETOWN, which could aim a signal at another process. */
    ALLOW_WITH(CONTROL, 1, F_GETFD), ALLOW_WITH(CONTROL, 1, F_SETFD), ALLOW_WITH(CONTROL, 1, F_GETFL),
    ALLOW_WITH(CONTROL, 1, F_SETFL), ALLOW_WITH(CONTROL, 1, F_DUPFD_CLOEXEC),
    ALLOW_WITHOUT(MAP, 2, PROT_EXEC), ALLOW_WITHOUT(mprotect, 2, PROT_EXEC), ALLOW(munmap),
    ALLOW_WITH(madvise, 2, MADV_DONTNEED), ALLOW_WITH(madvise, 2, MADV_NORMAL),
    ALLOW_TIMED(clock_gettime, clock_gettime32, clock_gettime64), ALLOW_TIMED(clock_getres, clock_getres_time32, clock_getres_time64), ALLOW_WIDE(gettimeofday, gettimeofday_time32), ALLOW(nanosleep), ALLOW_TIMED(clock_nanosleep, clock_nanosleep_time32, clock_nanosleep_time64),
    ALLOW(sched_yield), ALLOW(getpid), ALLOW(getppid), ALLOW(gettid), ALLOW_WIDE(getuid, getuid32), ALLOW_WIDE(geteuid, geteuid32),
    ALLOW(getrandom), ALLOW(uname),
    ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(restart_syscall), ALLOW(exit), ALLOW(exit_group),
#if HAS_OLD_CALLS
    ALLOW(poll), ALLOW_WIDE(stat, stat64), ALLOW_WIDE(lstat, lstat64), ALLOW_WITHOUT(open, 1, WRITING),
#endif
};

static const struct filter_rule sampler_rules[] = {
    ALLOW(epoll_pwait), ALLOW(epoll_ctl), ALLOW(accept), ALLOW(accept4),
    ALLOW_WIDE(statfs, statfs64), ALLOW(readlinkat), ALLOW(faccessat), ALLOW(sched_getaffinity),
    ALLOW_WITHOUT(open_by_handle_at, 2, WRITING), /* a cgroup, by its id */
    ALLOW(perf_event_open), ALLOW(bpf),
    ALLOW_WITH(SET_USERS, 1, UINT32_MAX), /* never the effective id; see locked_memory.h */
    ALLOW_TIMED(futex, futex, futex_time64), ALLOW(getcpu), ALLOW(wait4), /* for the file worker */
    ALLOW_MASKED(ioctl, 1, 0xff00, '$' << 8), /* perf's */
    ALLOW_WITH(ioctl, 1, SIOCGIFNAME),
#if HAS_OLD_CALLS
    ALLOW(epoll_wait), ALLOW(readlink), ALLOW(access),
#endif
};

static const struct filter_rule worker_rules[] = {
    ALLOW_TIMED(futex, futex, futex_time64), ALLOW_WIDE(statfs, statfs64),
    ALLOW(memfd_create), /* the vDSO is read as a file */
};

/* What would change the way that the box runs, or outlast the agent. */
static const struct filter_rule bpf_change_rules[] = {
    REFUSE_WITH(bpf, 0, BPF_PROG_ATTACH), REFUSE_WITH(bpf, 0, BPF_PROG_DETACH), REFUSE_WITH(bpf, 0, BPF_LINK_UPDATE),
    REFUSE_WITH(bpf, 0, BPF_LINK_DETACH), REFUSE_WITH(bpf, 0, BPF_OBJ_PIN), REFUSE_WITH(bpf, 0, BPF_OBJ_GET),
    REFUSE_WITH(bpf, 0, BPF_MAP_GET_FD_BY_ID),
};

static const struct filter_rule bpf_load_rules[] = {
    REFUSE_WITH(bpf, 0, BPF_PROG_LOAD), REFUSE_WITH(bpf, 0, BPF_LINK_CREATE),
    REFUSE_WITH(bpf, 0, BPF_RAW_TRACEPOINT_OPEN),
};

static const struct filter_rule libbpf_rules[] = {
    ALLOW(dup), ALLOW(dup3), ALLOW_WITH(prlimit64, 0, 0),
#if HAS_OLD_CALLS
    ALLOW(dup2),
#endif
};

static const struct filter_rule file_rules[] = {
    ALLOW(pwrite64), ALLOW_WIDE(ftruncate, ftruncate64), ALLOW(fsync), ALLOW(fdatasync),
};

static const struct filter_rule spool_rules[] = {
    ALLOW(openat), ALLOW(unlinkat), ALLOW(renameat),
};

static const struct filter_rule network_rules[] = {
    ALLOW_WITH(socket, 0, AF_INET), ALLOW_WITH(socket, 0, AF_INET6), ALLOW(connect), ALLOW(setsockopt),
    ALLOW_WITH(ioctl, 1, TIOCOUTQ),
    ALLOW(adjtimex), ALLOW_TIMED(clock_adjtime, clock_adjtime, clock_adjtime64), /* without CAP_SYS_TIME, they only tell whether the clock is in step */
    /* The name lookup, and its threads. */
    ALLOW(bind), ALLOW(getsockname), ALLOW(eventfd2), ALLOW_TIMED(futex, futex, futex_time64), ALLOW(membarrier),
    ALLOW_MASKED(clone, 0, CLONE_THREAD, CLONE_THREAD),
};
/* clang-format on */

uint64_t policy_supervisor_capabilities(void)
{
    return CAPABILITY(SETUID) | CAPABILITY(SETGID) | CAPABILITY(KILL) | CAPABILITY(DAC_OVERRIDE) |
           CAPABILITY(DAC_READ_SEARCH);
}

uint64_t policy_sampler_capabilities(const struct settings *settings)
{
    return CAPABILITY(PERFMON) | CAPABILITY(IPC_LOCK) | CAPABILITY(SYSLOG) | CAPABILITY(SYS_PTRACE) |
           CAPABILITY(DAC_READ_SEARCH) | CAPABILITY(FOWNER) | CAPABILITY(SYS_ADMIN) |
           (settings_load_bpf(settings) || !settings->no_drops ? CAPABILITY(BPF) : 0);
}

static void install(const struct settings *settings, const char *process, const struct filter_rules *lists,
                    size_t count)
{
#ifdef __SANITIZE_ADDRESS__
    count = 0; /* glibc and the sanitizer make calls of their own, most of all to report a fault */
#endif
    /* A kernel without filters is among the box's limitations, and is logged with those. */
    int result = count && settings->seccomp && filter_available() ? filter_install(process, lists, count) : 0;
    if (result < 0)
        log_warning("the %s runs without its seccomp filter: %s", process, strerror(-result));
}

void policy_filter_sampler(const struct settings *settings, pid_t worker)
{
    const struct filter_rule own_rules[] = {ALLOW_WITH(sched_setaffinity, 0, (uint32_t)worker)};
    bool loads_later = settings->counters.programs[0];
    const struct filter_rules lists[] = {
        RULES_IF(true, bpf_change_rules),    RULES_IF(!loads_later, bpf_load_rules),
        RULES_IF(true, sampler_rules),       RULES_IF(true, shared_rules),
        RULES_IF(loads_later, libbpf_rules), RULES_IF(true, own_rules),
    };
    install(settings, "sampler", lists, COUNT_OF(lists));
}

void policy_filter_files(const struct settings *settings)
{
    const struct filter_rules lists[] = {RULES_IF(true, shared_rules), RULES_IF(true, worker_rules)};
    install(settings, "file worker", lists, COUNT_OF(lists));
}

void policy_filter_courier(const struct settings *settings)
{
    bool sends = settings->collector.host[0];
    const struct filter_rules lists[] = {
        RULES_IF(true, shared_rules),
        RULES_IF(true, file_rules),
        RULES_IF(sends, spool_rules),
        RULES_IF(sends, network_rules),
    };
    install(settings, "courier", lists, COUNT_OF(lists));
}
