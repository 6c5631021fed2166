/* Usage: fail_nth PROCESS N PROGRAM ARGUMENT...
 * Runs a program, and fails the Nth system call or marked allocation of one of its processes, which are
 * numbered from 0 as they start, but for a grandchild, which is number 4. N = 0 fails none. A system call
 * counts only the first few times that it is made from one place. It prints JSON lines: the call that it
 * failed, and for each process what it held at its end, and how it ended. */
#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/hash.h"
#include "tests/faults/marks.h"

#ifdef __x86_64__
#define RESULT offsetof(struct user_regs_struct, rax)
#define SECOND_ARGUMENT offsetof(struct user_regs_struct, rsi)
#else
#define RESULT offsetof(struct user_regs_struct, regs[0])
#define SECOND_ARGUMENT offsetof(struct user_regs_struct, regs[1])
#endif

enum {
    GRANDCHILD = 4,
    TIMES_AT_ONE_PLACE = 3,
};

struct process {
    pid_t pid;
    long number;
    bool ended;
    long calls;
    long mappings;          /* made, less those removed */
    uint8_t times[1 << 16]; /* by a hash of a call's place */
};

struct thread {
    pid_t tid;
    struct process *process;
    long call;
    int failure; /* the errno that the call under way is to give */
};

struct tracer {
    long victim;
    long nth;
    uint64_t live_address; /* the same in every process; 0 until an allocation has been marked */
    struct process processes[64];
    size_t process_count;
    long next_number;
    struct thread threads[256];
    size_t thread_count;
};

/* 0 for a call that no kernel fails, given right arguments. */
static int failure_of(long call)
{
    switch (call) {
    case SYS_execve: /* the program's own start */
    case SYS_exit:
    case SYS_exit_group:
    case SYS_getpid:
    case SYS_getppid:
    case SYS_gettid:
    case SYS_getuid:
    case SYS_geteuid:
    case SYS_getgid:
    case SYS_getegid:
    case SYS_uname:
    case SYS_umask:
    case SYS_clock_gettime:
    case SYS_set_tid_address:
    case SYS_rt_sigaction:
    case SYS_rt_sigprocmask:
    case SYS_rt_sigreturn:
    case SYS_restart_syscall:
    case SYS_munmap:
    case SYS_close: /* it gives the descriptor back whatever it says */
    case SYS_wait4:
    case SYS_kill:
    case SYS_futex:
#ifdef __x86_64__
    case SYS_arch_prctl:
#endif
        return 0;
    case SYS_epoll_pwait:
    case SYS_rt_sigtimedwait:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return EINTR;
    case SYS_read:
    case SYS_pread64:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_getdents64:
        return EIO;
    case SYS_write:
    case SYS_pwrite64:
    case SYS_writev:
        return ENOSPC;
    case SYS_socket:
    case SYS_socketpair:
    case SYS_openat:
        return EMFILE;
    default:
        return ENOMEM;
    }
}

/* The call becomes a getpid, since the agent's own filter would trap the usual -1. */
static void disarm_call(pid_t tid)
{
#ifdef __x86_64__
    ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, orig_rax), (long)SYS_getpid);
#else
    ptrace(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &(struct iovec){&(int){SYS_getpid}, sizeof(int)});
#endif
}

static void set_register(pid_t tid, size_t offset, long value)
{
    uint8_t registers[sizeof(struct user_regs_struct)] = {0};
    struct iovec place = {registers, sizeof(registers)};
    ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &place);
    memcpy(registers + offset, &value, sizeof(value));
    ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &place);
}

/* No kernel fails that either. */
static bool signals_event(pid_t tid, long call, const uint64_t *arguments)
{
    if (call != SYS_write)
        return false;
    char path[64], target[32] = "";
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", tid, (int)arguments[0]);
    return readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, "[eventfd]");
}

/* The depth of the stack stands for the chain of callers. */
static bool is_at_fresh_place(struct process *process, const struct __ptrace_syscall_info *info)
{
    uint8_t *times =
        &process
             ->times[hash_word(hash_word(0, info->entry.nr), info->stack_pointer) % sizeof(process->times)];
    *times += *times <= TIMES_AT_ONE_PLACE;
    return *times <= TIMES_AT_ONE_PLACE;
}

static void enter_call(struct tracer *tracer, struct thread *thread, const struct __ptrace_syscall_info *info)
{
    struct process *process = thread->process;
    long call = (long)info->entry.nr;
    const uint64_t *arguments = info->entry.args;
    bool allocates = call == SYS_getpid && arguments[0] == MARK_ALLOCATION;
    tracer->live_address = allocates ? arguments[1] : tracer->live_address;
    int failure = allocates ? ENOMEM : signals_event(thread->tid, call, arguments) ? 0 : failure_of(call);
    thread->call = call;
    /* The parent ends the courier with SIGKILL. Left to end by itself, it shows what it has leaked. */
    if (call == SYS_kill && arguments[1] == SIGKILL)
        set_register(thread->tid, SECOND_ARGUMENT, 0);
    if (failure && (allocates || is_at_fresh_place(process, info)) && ++process->calls == tracer->nth &&
        process->number == tracer->victim) {
        thread->failure = failure;
        disarm_call(thread->tid);
        printf("{\"failed\": %ld, \"allocation\": %s}\n", call, allocates ? "true" : "false");
    }
}

static void follow_call(struct tracer *tracer, struct thread *thread)
{
    struct __ptrace_syscall_info info = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof(info), &info);
    if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
        enter_call(tracer, thread, &info);
    } else if (thread->failure) {
        set_register(thread->tid, RESULT, -thread->failure);
        thread->failure = 0;
    } else if (!info.exit.is_error) {
        thread->process->mappings += (thread->call == SYS_mmap) - (thread->call == SYS_munmap);
    }
}

static long number_of(struct tracer *tracer, pid_t pid)
{
    char path[32], line[512] = "";
    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY);
    const char *name_end = read(fd, line, sizeof(line) - 1) > 0 ? strrchr(line, ')') : NULL;
    close(fd);
    if (tracer->process_count && name_end && strtol(name_end + 4, NULL, 10) != tracer->processes[0].pid)
        return GRANDCHILD;
    tracer->next_number += tracer->next_number == GRANDCHILD;
    return tracer->next_number++;
}

static struct thread *thread_of(struct tracer *tracer, pid_t tid)
{
    for (size_t i = 0; i < tracer->thread_count; i++)
        if (tracer->threads[i].tid == tid)
            return &tracer->threads[i];
    if (tracer->thread_count == COUNT_OF(tracer->threads) ||
        tracer->process_count == COUNT_OF(tracer->processes))
        abort();
    struct process *process = tracer->processes;
    while (process < tracer->processes + tracer->process_count &&
           syscall(SYS_tgkill, process->pid, tid, 0) < 0)
        process++;
    if (process == tracer->processes + tracer->process_count) {
        *process = (struct process){.pid = tid, .number = number_of(tracer, tid)};
        tracer->process_count++;
    }
    tracer->threads[tracer->thread_count] = (struct thread){.tid = tid, .process = process};
    return &tracer->threads[tracer->thread_count++];
}

/* The agent holds the programs that it happened to sample, in a bounded cache. */
static bool is_program(DIR *folder, const char *name)
{
    struct stat status;
    char magic[SELFMAG] = "";
    if (fstatat(dirfd(folder), name, &status, 0) < 0 || !S_ISREG(status.st_mode) || status.st_size < SELFMAG)
        return false;
    int fd = openat(dirfd(folder), name, O_RDONLY);
    bool is_elf = fd >= 0 && read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
    close(fd);
    return is_elf;
}

static long descriptors_of(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    long count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += entry->d_name[0] != '.' && !is_program(folder, entry->d_name);
    if (folder)
        closedir(folder);
    return count;
}

/* Returns the signal to pass on. */
static int follow_stop(struct tracer *tracer, struct thread *thread, int status)
{
    const struct process *process = thread->process;
    int event = status >> 16;
    unsigned long child = 0;
    if (WSTOPSIG(status) == (SIGTRAP | 0x80))
        follow_call(tracer, thread);
    else if (event == PTRACE_EVENT_FORK && ptrace(PTRACE_GETEVENTMSG, thread->tid, 0, &child) == 0)
        thread_of(tracer, (pid_t)child); /* so that children are numbered in the order of their birth */
    else if (event == PTRACE_EVENT_EXIT && thread->tid == process->pid)
        printf(
            "{\"process\": %ld, \"held\": {\"descriptors\": %ld, \"allocations\": %ld, \"mappings\": %ld}}\n",
            process->number, descriptors_of(process->pid),
            tracer->live_address ? ptrace(PTRACE_PEEKDATA, process->pid, tracer->live_address, 0) : 0,
            process->mappings);
    else if (!event && WSTOPSIG(status) != SIGSTOP)
        return WSTOPSIG(status);
    return 0;
}

int main(int argc, char **argv)
{
    static struct tracer tracer;
    if (argc < 4)
        return EXIT_USAGE;
    tracer.victim = strtol(argv[1], NULL, 10);
    tracer.nth = strtol(argv[2], NULL, 10);
    setlinebuf(stdout);
    pid_t first = fork();
    if (first == 0)
        _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) < 0 || execv(argv[3], argv + 3));
    int status;
    waitpid(first, &status, 0);
    if (ptrace(PTRACE_SETOPTIONS, first, 0,
               PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXIT |
                   PTRACE_O_EXITKILL) < 0) {
        perror("fail_nth: cannot trace the program");
        return EXIT_FAILURE;
    }
    thread_of(&tracer, first);
    ptrace(PTRACE_SYSCALL, first, 0, 0);
    /* Each traced process is waited for, so one that is left behind shows as a hang. */
    size_t ended = 0;
    for (pid_t tid; ended < tracer.process_count && (tid = waitpid(-1, &status, __WALL)) > 0;) {
        struct thread *thread = thread_of(&tracer, tid);
        if (WIFSTOPPED(status)) {
            ptrace(PTRACE_SYSCALL, tid, 0, (long)follow_stop(&tracer, thread, status));
        } else if (tid == thread->process->pid && !thread->process->ended) { /* an orphan is reported twice */
            thread->process->ended = true;
            ended++;
            printf("{\"process\": %ld, \"calls\": %ld, \"status\": %d}\n", thread->process->number,
                   thread->process->calls, WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
        }
    }
    return EXIT_SUCCESS;
}
