/* Usage: churn PAUSE_MS [CGROUP_FOLDER]
 * Until it is killed, starts one short process after another, each under a new name. With a folder, each has
 * a new cgroup below it, and loads and runs a BPF program with code of its own, called churn_PID after this
 * process. SIGTERM prints how many there were. */
#include <fcntl.h>
#include <linux/bpf.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

static volatile sig_atomic_t stopping;

static void stop(int number)
{
    stopping = number;
}

static int run_program(int number)
{
    static union bpf_attr load;
    static union bpf_attr run;
    static char packet[64];
    const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = number},
                                    {.code = BPF_JMP | BPF_EXIT}};
    load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    load.insns = (uintptr_t)code;
    load.insn_cnt = 2;
    load.license = (uintptr_t) "GPL";
    snprintf(load.prog_name, sizeof(load.prog_name), "churn_%d", getppid() % 100000000);
    run.test.prog_fd = (uint32_t)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
    run.test.data_in = (uintptr_t)packet;
    run.test.data_size_in = sizeof(packet);
    run.test.repeat = 20000;
    return syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)) < 0;
}

static WORK int be_child(const char *number, const char *cgroup)
{
    char text[600];
    snprintf(text, sizeof(text), "churn-%s", number);
    prctl(PR_SET_NAME, text);
    if (*cgroup) {
        snprintf(text, sizeof(text), "%s/cgroup.procs", cgroup);
        if (write(open(text, O_WRONLY), "0", 1) < 0 || run_program((int)strtol(number, NULL, 10))) {
            perror("churn");
            return 1;
        }
    }
    SPIN_FOR(0.002);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "child") == 0)
        return be_child(argv[2], argv[3]);
    if (argc < 2)
        return 2;
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = stop, .sa_flags = SA_RESTART}, NULL);
    int count = 0;
    for (int status = 0; !stopping; count++) {
        char number[16];
        char cgroup[512] = "";
        snprintf(number, sizeof(number), "%d", count);
        if (argc > 2)
            snprintf(cgroup, sizeof(cgroup), "%s/job-%d", argv[2], count);
        mkdir(cgroup, 0755);
        if (fork() == 0)
            _exit(execl(argv[0], argv[0], "child", number, cgroup, NULL));
        if (wait(&status) < 0 || status || (*cgroup && rmdir(cgroup) < 0))
            return 1;
        usleep(1000 * (unsigned)strtol(argv[1], NULL, 10));
    }
    printf("%d\n", count);
    return 0;
}
