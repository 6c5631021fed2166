/* Usage: steady PATHS WARM_STEPS STEPS
 * A fixed job, along so many call paths: a power of two up to 64. Of the steps after the first WARM_STEPS, it
 * prints how long they took, and the longest time for which one of them was kept off the CPU, both in
 * nanoseconds. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    DEPTH = 6,
    TURNS = 500,
    LOCAL_BYTES = 256
};

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* An emulator counts these instructions, and has nothing to do for them. */
static void spin(void)
{
    for (int turn = 0; turn < TURNS; turn++)
        __asm__ volatile(".rept 98\nnop\n.endr");
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH deep */
static void descend(unsigned path, int depth)
{
    volatile char local[LOCAL_BYTES];
    if (!depth) {
        spin();
    } else if (path & 1) {
        descend(path >> 1, depth - 1);
        local[1] = 1;
    } else {
        descend(path >> 1, depth - 1);
        __asm__ volatile("nop");
    }
    local[0] = 0;
    (void)local[0];
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    unsigned mask = (unsigned)strtoul(argv[1], NULL, 10) - 1;
    long steps = strtol(argv[3], NULL, 10);
    for (long step = strtol(argv[2], NULL, 10); step > 0; step--)
        descend((unsigned)step & mask, DEPTH);
    int64_t start_ns = now_ns();
    int64_t last_ns = start_ns;
    int64_t shortest_ns = INT64_MAX;
    int64_t longest_ns = 0;
    for (long step = 0; step < steps; step++) {
        descend((unsigned)step & mask, DEPTH);
        int64_t took_ns = now_ns() - last_ns;
        last_ns += took_ns;
        shortest_ns = took_ns < shortest_ns ? took_ns : shortest_ns;
        longest_ns = took_ns > longest_ns ? took_ns : longest_ns;
    }
    printf("%lld %lld\n", (long long)(last_ns - start_ns), (long long)(longest_ns - shortest_ns));
    return 0;
}
