/* Usage: branchy
 * Calls often() 300 times and seldom() 100 times. It needs no start-up code, so that a trace of it can be
 * short. */
#include <unistd.h>

#include "tests/workloads/spin.h"

static volatile int total;

static WORK void often(int round)
{
    total += round;
}

static WORK void seldom(int round)
{
    total -= 3 * round;
}

int main(void)
{
    for (int round = 0; round < 400; round++) {
        if (round % 4 == 0)
            seldom(round);
        else
            often(round);
    }
    _exit(total == 600 ? 0 : 1);
}
