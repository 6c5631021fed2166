/* Usage: split SECONDS
 * Spends that much CPU time, three parts in heavy() to one in light(). Rounds vary in length, so that they
 * cannot fall into step with a sampling period. */
#include <stdlib.h>

#include "tests/workloads/spin.h"

#ifndef HEAVY
#define HEAVY heavy
#endif

/* Both loops lie alike in their cache lines, and so run equally fast. */
static WORK __attribute__((aligned(64))) void HEAVY(long steps)
{
    SPIN(steps);
}

static WORK __attribute__((aligned(64))) void light(long steps)
{
    SPIN(steps);
}

static WORK void run_round(long steps)
{
    HEAVY(3 * steps);
    light(steps);
}

int main(int argc, char **argv)
{
    /* A shell that this process was before its exec may have used time already. */
    double until = thread_seconds() + (argc > 1 ? strtod(argv[1], NULL) : 1);
    for (unsigned seed = 1; thread_seconds() < until;)
        run_round(200000 + rand_r(&seed) % 400000);
    return 0;
}
