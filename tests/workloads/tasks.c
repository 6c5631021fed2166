/* Usage: tasks ACT [ARGUMENT...]
 * Does the things with processes, threads and mappings that make attribution hard. */
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

static WORK void first_act(double seconds)
{
    SPIN_FOR(seconds);
}

static WORK void second_act(double seconds)
{
    SPIN_FOR(seconds);
}

/* name NAME SECONDS */
static int act_name(char **arguments)
{
    prctl(PR_SET_NAME, arguments[0]);
    first_act(strtod(arguments[1], NULL));
    return 0;
}

static int act_rename(char **arguments)
{
    (void)arguments;
    prctl(PR_SET_NAME, "old-name");
    first_act(0.15);
    prctl(PR_SET_NAME, "new-name");
    second_act(0.15);
    return 0;
}

/* exec PROGRAM ARGUMENT...: waits for the end of standard input first. */
static int act_exec(char **arguments)
{
    getchar();
    first_act(0.15);
    return execv(arguments[0], arguments);
}

static void *survive(void *unused)
{
    prctl(PR_SET_NAME, "survivor");
    getchar();
    second_act(0.3);
    return unused;
}

/* The main thread ends at once; another works when standard input ends. */
static int act_orphan(char **arguments)
{
    pthread_t thread;
    pthread_create(&thread, NULL, survive, arguments);
    pthread_exit(NULL);
}

static void *flash(void *unused)
{
    SPIN_FOR(0.03);
    return unused;
}

/* When standard input ends, a thread works briefly, and then the main thread for longer than a round. */
static int act_brief(char **arguments)
{
    pthread_t thread;
    getchar();
    pthread_create(&thread, NULL, flash, arguments);
    pthread_join(thread, NULL);
    first_act(1.2);
    return 0;
}

/* reuse PROGRAM ARGUMENT...: one child works, and then a second with the same id runs the program. */
static int act_reuse(char **arguments)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(act_name((char *[]){"first-owner", "0.15"}));
    waitpid(pid, NULL, 0);
    struct clone_args clone = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
    long second = syscall(SYS_clone3, &clone, sizeof(clone));
    if (second == 0)
        _exit(execv(arguments[0], arguments));
    return second != pid || waitpid(pid, NULL, 0) != pid;
}

/* storm SECONDS: forks and execs as fast as it can. */
static int act_storm(char **arguments)
{
    long count = 0;
    for (time_t until = time(NULL) + strtol(arguments[0], NULL, 10); time(NULL) < until; count++) {
        pid_t pid = fork();
        if (pid == 0)
            _exit(count % 2 ? execl("/bin/true", "true", NULL) : 0);
        waitpid(pid, NULL, 0);
    }
    printf("%ld\n", count);
    return 0;
}

/* crowd COUNT: that many processes wait until standard input ends, and then each works a little. */
static int act_crowd(char **arguments)
{
    long count = strtol(arguments[0], NULL, 10);
    long started = 0;
    for (pid_t pid; started < count && (pid = fork()) >= 0; started++) {
        char byte;
        if (pid == 0 && read(STDIN_FILENO, &byte, 1) >= 0)
            first_act(0.0001);
        if (pid == 0)
            _exit(0);
    }
    printf("%ld\n", started);
    fflush(stdout);
    while (wait(NULL) > 0)
        continue;
    return 0;
}

static WORK void turn_left(uint32_t path, int depth);

static WORK void turn_right(uint32_t path, int depth)
{
    if (depth)
        (path & 1 ? turn_left : turn_right)(path >> 1, depth - 1);
    SPIN(depth ? 0 : 20000);
}

static WORK void turn_left(uint32_t path, int depth)
{
    if (depth)
        (path & 1 ? turn_left : turn_right)(path >> 1, depth - 1);
    SPIN(depth ? 1 : 20000);
}

/* maze SECONDS: nearly every sample has a deep stack of its own. */
static int act_maze(char **arguments)
{
    for (unsigned seed = 1; thread_seconds() < strtod(arguments[0], NULL);)
        turn_left((uint32_t)rand_r(&seed), 30);
    return 0;
}

static WORK __attribute__((aligned(256))) void copied(long steps)
{
    SPIN(steps);
}

/* Runs code in anonymous memory, as a JIT compiler does. */
static int act_jit(char **arguments)
{
    (void)arguments;
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, (void *)copied, 256);
    __builtin___clear_cache(page, page + 256);
    while (thread_seconds() < 0.2)
        ((void (*)(long))page)(200000);
    return 0;
}

/* faults COUNT: takes that many page faults. */
static int act_faults(char **arguments)
{
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long count = strtol(arguments[0], NULL, 10); count > 0; count--) {
        *page = 1;
        madvise(page, 4096, MADV_DONTNEED);
    }
    return 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*act)(char **arguments);
    } acts[] = {{"name", act_name},   {"rename", act_rename}, {"exec", act_exec},   {"orphan", act_orphan},
                {"reuse", act_reuse}, {"storm", act_storm},   {"crowd", act_crowd}, {"maze", act_maze},
                {"jit", act_jit},     {"faults", act_faults}, {"brief", act_brief}};
    for (size_t i = 0; argc > 1 && i < sizeof(acts) / sizeof(*acts); i++)
        if (strcmp(argv[1], acts[i].name) == 0)
            return acts[i].act(argv + 2);
    fprintf(stderr, "unknown act\n");
    return 2;
}
