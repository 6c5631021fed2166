/* Usage: scenes SCENE SECONDS NAME
 * Spends that much CPU time in one kind of stack that is hard to unwind, under that name. It is built
 * optimised, without frame pointers, and with tables unless the build's name says so. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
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

/* Functions in assembly, without tables. Each calls `callee`.
 * bare:   while the frame pointer's register leads to a decoy
 * opaque: the same, in a frame whose size only the data tells; with .debug_frame, that describes it
 * launch: on another stack, as the first function of a fiber that has 0 to return to
 * enter:  through `script` and `stub`, as V8 does. On x86-64 it pushes markers after a jump and
 *         leaves the stack unaligned, and `stub` realigns it and drops a varying number of arguments */
void bare(void (*callee)(void), void *decoy);
void opaque(void (*callee)(void), void *decoy, long bytes);
_Noreturn void launch(void (*callee)(void), void *stack_top);
void enter(void (*callee)(void), long arguments);
#define FUNCTION(name, code)                                                                                 \
    __asm__(".text; .type " #name ",@function; " #name ": " code "; .size " #name ",.-" #name)
#ifdef WITH_DEBUG_FRAME
#define CFI(directives) directives ";"
#else
#define CFI(directives)
#endif
/* clang-format off */
#ifdef __x86_64__
FUNCTION(bare, "push %rbp; mov %rsi,%rbp; call *%rdi; pop %rbp; ret");
FUNCTION(opaque, CFI(".cfi_startproc") "push %rbp; mov %rsi,%rbp; sub %rdx,%rsp; mov %rdx,(%rsp);"
         CFI(".cfi_def_cfa_offset 48; .cfi_offset rbp,-16") "call *%rdi; add (%rsp),%rsp; pop %rbp; ret;"
         CFI(".cfi_endproc"));
FUNCTION(launch, "mov %rsi,%rsp; xor %ebp,%ebp; push $0; jmp *%rdi");
FUNCTION(enter, "push %rbp; mov %rsp,%rbp; push %r15; push %rbx; jmp 1f; 1: push $0; push $2; push $0;"
         "call script; add $24,%rsp; pop %rbx; pop %r15; pop %rbp; ret");
FUNCTION(script, "push %rbp; mov %rsp,%rbp; push $0; call stub; leave; ret");
FUNCTION(stub, "push %rbp; mov %rsp,%rbp; and $-16,%rsp; lea 8(%rbp,%rsi,8),%r15; call *%rdi;"
         "leave; pop %rcx; lea 8(%r15),%rsp; push %rcx; ret");
#else
FUNCTION(bare, "stp x29,x30,[sp,#-16]!; mov x29,x1; blr x0; ldp x29,x30,[sp],#16; ret");
FUNCTION(opaque, CFI(".cfi_startproc") "stp x29,x30,[sp,#-16]!; mov x29,x1; sub sp,sp,x2; str x2,[sp];"
         CFI(".cfi_def_cfa_offset 48; .cfi_offset x29,-16; .cfi_offset x30,-8")
         "blr x0; ldr x2,[sp]; add sp,sp,x2; ldp x29,x30,[sp],#16; ret;" CFI(".cfi_endproc"));
FUNCTION(launch, "mov sp,x1; mov x29,#0; mov x30,#0; br x0");
FUNCTION(enter, "stp x29,x30,[sp,#-16]!; mov x29,sp; b 1f; 1: stp xzr,xzr,[sp,#-16]!; bl script;"
         "add sp,sp,#16; ldp x29,x30,[sp],#16; ret");
FUNCTION(script, "stp x29,x30,[sp,#-16]!; mov x29,sp; bl stub; ldp x29,x30,[sp],#16; ret");
FUNCTION(stub, "stp x29,x30,[sp,#-16]!; mov x29,sp; blr x0; ldp x29,x30,[sp],#16; ret");
#endif
/* clang-format on */

/* What looks like a frame of `tiny`. */
#define DECOY                                                                                                \
    {                                                                                                        \
        "no frame", (const char *)tiny + 1, "no code", "no code"                                             \
    }

static WORK void scene_decoy(void)
{
    const void *decoy[] = DECOY;
    bare(work, decoy);
    STAY();
}

static WORK void scene_opaque(void)
{
    const void *decoy[] = DECOY;
    opaque(work, decoy, 32);
    STAY();
}

static WORK void scene_script(void)
{
    enter(work, 1);
    STAY();
}

static _Noreturn WORK void finish(void)
{
    prctl(PR_SET_NAME, "over");
    _exit(0);
}

static _Alignas(16) char fiber_stack[1 << 15];

static WORK void in_fiber(void)
{
    work();
    finish();
}

static WORK void scene_launched(void)
{
    launch(in_fiber, fiber_stack + sizeof(fiber_stack) - 64);
}

static WORK void in_context(void)
{
    work();
    STAY();
}

static WORK void scene_fiber(void)
{
#ifdef __GLIBC__
    static ucontext_t own;
    static ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = fiber_stack, .ss_size = sizeof(fiber_stack)};
    fiber.uc_link = &own;
    makecontext(&fiber, in_context, 0);
    swapcontext(&own, &fiber);
#else
    in_context();
#endif
    STAY();
}

/* An event loop: it never returns, and its cases are reached only through a table. */
static WORK void scene_endless(void)
{
    static volatile unsigned event;
    double until = thread_seconds() + seconds;
    for (long sum = 0;; event = (event + 1) % 12) {
        /* clang-format off */
#define CASE(number) case number: for (int i = 0; i < 20000; i++) sum = tiny(sum ^ (number)) * (number); break
        switch (event) {
            CASE(1); CASE(2); CASE(3); CASE(4); CASE(5); CASE(6); CASE(7); CASE(8); CASE(9); CASE(10);
        /* clang-format on */
        default:
            amount = sum;
            if (thread_seconds() >= until)
                finish();
        }
    }
}

static WORK void fork_and_work(void)
{
    char room[6000];
    memset(room, 1, sizeof(room));
    __asm__ volatile("" : : "r"(room) : "memory");
    if (!fork()) {
        work();
        prctl(PR_SET_NAME, "over");
        sleep(1);
        _exit(0);
    }
    wait(NULL);
}

/* A daemon's child never touches the pages that hold its outer frames. */
static WORK void scene_forked(void)
{
    fork_and_work();
    STAY();
}

static long (*volatile hook)(long) = tiny;

/* It has a frame on only one of its ways, and leaves by a jump through a register on both. */
static WORK long wrapped(long value)
{
    if (value & 1)
        return hook(value);
    return hook(tiny(value) + value);
}

static WORK void scene_jumps(void)
{
    UNTIL_DONE()
    for (long i = 0; i < 50000; i++)
        amount = wrapped(i);
    STAY();
}

static WORK __attribute__((cold)) void seldom(void)
{
    work();
    STAY();
}

/* gcc moves the call to a part of its own, far from the rest. */
static WORK void scene_cold(void)
{
    volatile long room[20];
    room[0] = tiny(amount);
    if (room[0])
        seldom();
    room[1] = tiny(room[0]);
}

int main(int argc, char **argv)
{
    /* clang-format off */
#define SCENE(name) {#name, scene_##name}
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {SCENE(edges), SCENE(plt), SCENE(vdso), SCENE(signal), SCENE(altstack), SCENE(thread),
                  SCENE(realigned), SCENE(linked), SCENE(deep), SCENE(wide), SCENE(decoy), SCENE(opaque),
                  SCENE(launched), SCENE(fiber), SCENE(endless), SCENE(jumps), SCENE(cold), SCENE(forked),
                  SCENE(script)};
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
