/* Usage: old_kernel PROGRAM ARGUMENT...
 * Runs a program for which perf_event_open refuses, as Linux 4.14 does, the attribute bits that came later.
 * With REFUSE_EXCLUDE set, it refuses hardware events with exclude_* bits instead, as some PMUs do.
 * A seccomp filter hands each call to this process, so the program itself is the shipped one. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t child;

static bool is_refused(const struct seccomp_notif *call)
{
    struct perf_event_attr attr = {0};
    struct iovec local = {&attr, PERF_ATTR_SIZE_VER5};
    struct iovec remote = {(void *)(unsigned long)call->data.args[0], PERF_ATTR_SIZE_VER5};
    process_vm_readv((pid_t)call->pid, &local, 1, &remote, 1, 0);
    if (getenv("REFUSE_EXCLUDE"))
        return attr.type != PERF_TYPE_SOFTWARE &&
               (attr.exclude_user || attr.exclude_kernel || attr.exclude_hv || attr.exclude_idle ||
                attr.exclude_host || attr.exclude_guest);
    return attr.ksymbol || attr.bpf_event || attr.cgroup || attr.text_poke || attr.build_id ||
           attr.sample_type >= PERF_SAMPLE_AUX || attr.read_format > (PERF_FORMAT_GROUP << 1) - 1 ||
           (attr.type == PERF_TYPE_SOFTWARE && attr.config > PERF_COUNT_SW_BPF_OUTPUT);
}

static void *judge(void *listener)
{
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(*(int *)listener, (int)SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
            continue;
        struct seccomp_notif_resp verdict = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        if (is_refused(&call))
            verdict = (struct seccomp_notif_resp){.id = call.id, .error = -EINVAL};
        ioctl(*(int *)listener, (int)SECCOMP_IOCTL_NOTIF_SEND, &verdict);
    }
    return NULL;
}

static void pass_on(int number)
{
    kill(child, number);
}

int main(int argc, char **argv)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    static int listener;
    listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                            &(struct sock_fprog){sizeof(filter) / sizeof(*filter), filter});
    if (argc < 2 || listener < 0) {
        perror("old_kernel");
        return 2;
    }
    child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(execvp(argv[1], argv + 1));
    }
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = pass_on, .sa_flags = SA_RESTART}, NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, judge, &listener);
    int status;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
