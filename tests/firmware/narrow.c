/* Usage: narrow SECONDS SCENE NAME
 * The stacks that are particular to 32-bit code. The thread takes the name. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

#ifdef __arm__
#define IN_ARM __attribute__((target("arm")))
#define IN_THUMB __attribute__((target("thumb")))
#else
#define IN_ARM
#define IN_THUMB
#endif

#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static double seconds;
static volatile sig_atomic_t handled;
static volatile unsigned long long total = 7;

static WORK void work(void)
{
    SPIN_FOR(seconds);
    KEEP_FRAME();
}

static WORK IN_THUMB void in_thumb(void)
{
    work();
    KEEP_FRAME();
}

static WORK IN_ARM void in_arm(void)
{
    in_thumb();
    KEEP_FRAME();
}

static WORK void scene_mixed(void)
{
    in_arm();
    KEEP_FRAME();
}

static WORK void handler(int number)
{
    work();
    handled = number;
}

static WORK void await_signal(const struct sigaction *action)
{
    if (action)
        sigaction(SIGALRM, action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL);
    while (!handled)
        continue;
}

static void scene_signal(void)
{
    await_signal(&(struct sigaction){.sa_handler = handler});
}

static void scene_siginfo(void)
{
    await_signal(&(struct sigaction){.sa_handler = handler, .sa_flags = SA_SIGINFO});
}

/* Without a trampoline of the C library's, the handler returns to the kernel's. */
static void scene_sigpage(void)
{
    const unsigned long action[5] = {(unsigned long)handler};
    syscall(SYS_rt_sigaction, SIGALRM, action, NULL, 8);
    await_signal(NULL);
}

static WORK void *in_thread(void *argument)
{
    work();
    return argument;
}

static void scene_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
}

static WORK void scene_alloca(void)
{
    char *room = alloca((size_t)total * 24);
    __asm__ volatile("" ::"r"(room) : "memory");
    work();
    KEEP_FRAME();
}

static WORK void scene_divide(void)
{
    for (double until = thread_seconds() + seconds; thread_seconds() < until;)
        for (unsigned i = 1; i < 2000; i++)
            total = (total * 2654435761U + i) / (i + (unsigned)total % 7) + (unsigned)total / i;
}

static WORK void scene_clock(void)
{
    struct timespec now;
    for (double until = thread_seconds() + seconds; thread_seconds() < until;)
        for (int i = 0; i < 2000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

#ifdef __arm__
static WORK void scene_helpers(void)
{
    int (*const exchange)(int, int, int *) = (int (*)(int, int, int *))0xffff0fc0;
    int word = 0;
    for (double until = thread_seconds() + seconds; thread_seconds() < until;)
        for (int i = 0; i < 20000; i++)
            exchange(word, i, &word);
}
#endif

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        {"mixed", scene_mixed},     {"signal", scene_signal}, {"siginfo", scene_siginfo},
        {"sigpage", scene_sigpage}, {"thread", scene_thread}, {"alloca", scene_alloca},
        {"divide", scene_divide},   {"clock", scene_clock},
#ifdef __arm__
        {"helpers", scene_helpers},
#endif
    };
    for (size_t i = 0; argc == 4 && i < sizeof(scenes) / sizeof(*scenes); i++) {
        if (strcmp(argv[2], scenes[i].name) != 0)
            continue;
        seconds = strtod(argv[1], NULL);
        prctl(PR_SET_NAME, argv[3]);
        scenes[i].play();
        return prctl(PR_SET_NAME, "exiting");
    }
    return 2;
}
