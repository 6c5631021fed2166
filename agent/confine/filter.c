#include "agent/confine/filter.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "common/log.h"

#if defined(__x86_64__)
#define OWN_ARCH AUDIT_ARCH_X86_64
#define RESULT_REGISTER(context) (context)->uc_mcontext.gregs[REG_RAX]
#elif defined(__aarch64__)
#define OWN_ARCH AUDIT_ARCH_AARCH64
#define RESULT_REGISTER(context) (context)->uc_mcontext.regs[0]
#elif defined(__arm__)
#define OWN_ARCH AUDIT_ARCH_ARM
#define RESULT_REGISTER(context) (context)->uc_mcontext.arm_r0
#else
#error "there is no seccomp filter for this architecture"
#endif

#define LOAD(offset) ((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset))
#define RETURN(action) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action))
#define SKIP_UNLESS(value, count) ((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count))

enum {
    INSTRUCTIONS_MAX = 512,
    RULE_INSTRUCTIONS_MAX = 6,
};

/* A signal handler has no argument to carry state in. */
static const char *process_name;
static uint64_t reported[16];

static void report_refusal(int signal_number, siginfo_t *info, void *context)
{
    (void)signal_number;
    if (info->si_code <= 0) /* sent by a process, not by the filter */
        return;
    int saved = errno;
    unsigned place = (unsigned)info->si_syscall % (64 * COUNT_OF(reported));
    if (!(reported[place / 64] >> place % 64 & 1))
        log_warning(
            "seccomp refused system call %d in the %s, at %p. This is a bug in the agent: please report it. "
            "If a feature is failing, --seccomp=no runs without the filter",
            info->si_syscall, process_name, info->si_call_addr);
    reported[place / 64] |= UINT64_C(1) << place % 64;
    RESULT_REGISTER((ucontext_t *)context) = -EPERM;
    errno = saved;
}

bool filter_available(void)
{
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL, 0, 0) < 0 && errno == EFAULT;
}

/* Starts and ends with the call's number in the accumulator. */
static struct sock_filter *compile_rule(struct sock_filter *next, const struct filter_rule *rule)
{
    *next++ = SKIP_UNLESS(rule->call, rule->mask ? 5 : 1);
    if (rule->mask) {
        *next++ = LOAD(offsetof(struct seccomp_data, args) + sizeof(uint64_t) * rule->argument);
        *next++ = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, rule->mask);
        *next++ = SKIP_UNLESS(rule->value, 1);
    }
    *next++ = RETURN(rule->refuses ? SECCOMP_RET_TRAP : SECCOMP_RET_ALLOW);
    if (rule->mask)
        *next++ = LOAD(offsetof(struct seccomp_data, nr));
    return next;
}

int filter_install(const char *process, const struct filter_rules *lists, size_t count)
{
    struct sock_filter program[INSTRUCTIONS_MAX] = {
        LOAD(offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCH, 1, 0),
        RETURN(SECCOMP_RET_KILL_PROCESS),
        LOAD(offsetof(struct seccomp_data, nr)),
    };
    struct sock_filter *next = program + 4;
    for (const struct filter_rules *list = lists; list < lists + count; list++) {
        for (size_t i = 0; i < list->count; i++) {
            if (next + RULE_INSTRUCTIONS_MAX >= program + INSTRUCTIONS_MAX)
                return -E2BIG;
            next = compile_rule(next, &list->at[i]);
        }
    }
    *next++ = RETURN(SECCOMP_RET_TRAP);

    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGSYS);
    process_name = process;
    struct sock_fprog whole = {(unsigned short)(next - program), program};
    if (sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = report_refusal, .sa_flags = SA_SIGINFO}, NULL) <
            0 ||
        sigprocmask(SIG_UNBLOCK, &trap, NULL) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &whole, 0, 0) < 0)
        return -errno;
    return 0;
}
