/* Usage: count_loop INSTRUCTIONS
 * Runs a loop of exactly that many instructions, two at a time. */
#include <stdlib.h>

int main(int argc, char **argv)
{
    unsigned long turns = argc > 1 ? strtoul(argv[1], NULL, 10) / 2 : 1;
#if defined(__aarch64__) || defined(__arm__)
    __asm__ volatile("1: subs %0, %0, #1\n bne 1b" : "+r"(turns) : : "cc");
#else
    __asm__ volatile("1: dec %0\n jnz 1b" : "+r"(turns) : : "cc");
#endif
    return 0;
}
