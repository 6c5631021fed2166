/* Has the sections of a kernel module, or of vmlinux, with DWARF. It is never run. */
#include "tests/symbols/mix.h"

#define IN(name, alignment) __attribute__((section(name), aligned(alignment), used, noinline))

IN(".head.text", 16) static unsigned head(unsigned state)
{
    return mix(state, 1);
}

IN(".init.text", 16) static unsigned probe(unsigned state)
{
    return mix(state, 2);
}

IN(".text.hot", 256) static unsigned transmit(unsigned state)
{
    return mix(mix(state, 3), state);
}

IN(".text.unlikely", 64) static unsigned reset(unsigned state)
{
    return mix(state, 4) + 1;
}
