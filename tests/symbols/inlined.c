/* Usage: inlined SECONDS
 * When optimised, it has two levels of inlining, one of them from a header, and a clone of a function. */
#include <stdlib.h>
#include <time.h>

#include "tests/symbols/mix.h"

#ifndef DIGEST
#define DIGEST digest
#endif

static volatile unsigned sink;

static inline __attribute__((always_inline)) unsigned stir(unsigned state, unsigned rounds)
{
    for (unsigned i = 0; i < rounds; i++)
        state = mix(state, i); /* the call of mix */
    return state;
}

static __attribute__((noinline)) unsigned DIGEST(unsigned state, unsigned factor)
{
    state = stir(state, factor * 30000); /* the long call */
    sink = state;
    state = stir(state, factor * 10000); /* the short call */
    if (state == sink && state == 77)
        abort(); /* never reached */
    return state;
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
    while ((double)clock() / CLOCKS_PER_SEC < seconds)
        sink = DIGEST(sink, 7); /* the call of digest */
    return 0;
}
