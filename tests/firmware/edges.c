/* Spends its time where one function ends and the next begins: in the return from a signal, whose trampoline
 * ends with its system call, and then below `exit`, which a static link puts first after the zeros between
 * two sections. */
#include <signal.h>
#include <stdlib.h>

enum {
    SIGNALS = 200000,
    TURNS = 200000000,
};

static void on_signal(int number)
{
    (void)number;
}

static void at_exit(void)
{
    for (volatile long turn = 0; turn < TURNS; turn++)
        continue;
}

int main(void)
{
    signal(SIGUSR1, on_signal);
    for (int i = 0; i < SIGNALS; i++)
        raise(SIGUSR1);
    return atexit(at_exit);
}
