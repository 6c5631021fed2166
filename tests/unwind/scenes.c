/* Usage: scenes SCENE SECONDS NAME
 * Spends that much CPU time in one kind of stack that is hard to unwind, under that name. It is built
 * optimised, without frame pointers unless the build's name says so. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

/* Keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")
#define UNTIL_DONE() for (double until = thread_seconds() + seconds; thread_seconds() < until;)

static double seconds;
static volatile long amount = 200000;
static volatile sig_atomic_t awaiting;
static volatile sig_atomic_t handled;

static WORK void leaf(void)
{
    SPIN(amount);
}

static WORK void work(void)
{
    UNTIL_DONE()
    leaf();
    STAY();
}

static WORK long tiny(long value)
{
    STAY();
    return value + 1;
}

/* Nearly all prologue and epilogue. */
static WORK long saver(long a, long b, long c, long d, long e)
{
    return tiny(a) * a + b * c + d * e;
}

static WORK void scene_edges(void)
{
    UNTIL_DONE()
    for (long i = 0; i < 50000; i++)
        amount = saver(i, amount, i + 2, i + 3, i + 4);
    STAY();
}

static WORK void scene_plt(void)
{
    static const char *volatile text = "";
    UNTIL_DONE()
    for (int i = 0; i < 50000; i++)
        amount = (long)strlen(text);
    STAY();
}

static WORK void scene_vdso(void)
{
    struct timespec now;
    UNTIL_DONE()
    for (int i = 0; i < 1000; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
    STAY();
}

static WORK void handler(int number)
{
    if (!awaiting || handled)
        return;
    work();
    handled = number;
}

static WORK void await_signal(void)
{
    while (!handled)
        awaiting = 1;
}

static WORK void scene_signal(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
    await_signal();
    STAY();
}

static WORK void scene_altstack(void)
{
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    scene_signal();
    STAY();
}

static WORK void *in_thread(void *unused)
{
    work();
    return unused;
}

static WORK void scene_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
}

/* gcc finds this frame's caller through an expression. */
static WORK void scene_realigned(void)
{
    char fixed[64] __attribute__((aligned(64)));
    char *sized = __builtin_alloca((size_t)amount % 100 + 1);
    __asm__ volatile("" : : "r"(fixed), "r"(sized) : "memory");
    work();
    STAY();
}

static WORK void descend(int levels, size_t bytes) /* NOLINT(misc-no-recursion) */
{
    char *sized = __builtin_alloca(bytes);
    memset(sized, 1, bytes);
    __asm__ volatile("" : : "r"(sized) : "memory");
    if (levels)
        descend(levels - 1, bytes);
    else
        work();
    STAY();
}

/* Each level has a frame pointer, for alloca's sake, and together they outgrow any copy. */
static WORK void scene_linked(void)
{
    descend(39, 2000);
    STAY();
}

static WORK void scene_deep(void)
{
    descend(200, 1);
    STAY();
}

static WORK void scene_wide(void)
{
    char room[100000];
    memset(room, 1, sizeof(room));
    __asm__ volatile("" : : "r"(room) : "memory");
    work();
    STAY();
}

/* Code without a table, which calls `work` while the frame pointer's register leads to what looks like a
 * frame of `tiny`. */
void bare(void (*callee)(void), void *decoy);
#ifdef __x86_64__
__asm__(".text; .type bare,@function; bare: push %rbp; mov %rsi,%rbp; call *%rdi; pop %rbp; ret; .size "
        "bare,.-bare");
#else
__asm__(".text; .type bare,@function; bare: stp x29,x30,[sp,#-16]!; mov x29,x1; blr x0; ldp "
        "x29,x30,[sp],#16; ret;"
        ".size bare,.-bare");
#endif

static WORK void scene_decoy(void)
{
    const void *decoy[] = {"no frame", (const char *)tiny + 1, "no code", "no code"};
    bare(work, decoy);
    STAY();
}

int main(int argc, char **argv)
{
    /* clang-format off */
#define SCENE(name) {#name, scene_##name}
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {SCENE(edges), SCENE(plt), SCENE(vdso), SCENE(signal), SCENE(altstack), SCENE(thread),
                  SCENE(realigned), SCENE(linked), SCENE(deep), SCENE(wide), SCENE(decoy)};
    /* clang-format on */
    for (size_t i = 0; argc == 4 && i < sizeof(scenes) / sizeof(*scenes); i++) {
        if (strcmp(argv[1], scenes[i].name) != 0)
            continue;
        seconds = strtod(argv[2], NULL);
        prctl(PR_SET_NAME, argv[3]);
        scenes[i].play();
        prctl(PR_SET_NAME, "over");
        return 0;
    }
    return 2;
}
