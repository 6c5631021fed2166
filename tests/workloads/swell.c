/* Usage: swell KIBIBYTES MILLISECONDS
 * Gives its thread another name, takes that much memory over that time, prints a line, and waits for its
 * input to end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    STEP_KIB = 256
};

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long steps = strtol(argv[1], NULL, 10) / STEP_KIB;
    long pause_us = strtol(argv[2], NULL, 10) * 1000 / (steps ? steps : 1);
    prctl(PR_SET_NAME, "event-loop", 0, 0, 0);
    for (long step = 0; step < steps; step++) {
        void *block =
            mmap(NULL, (size_t)STEP_KIB << 10, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED)
            return 1;
        memset(block, 1, (size_t)STEP_KIB << 10);
        usleep((useconds_t)pause_us);
    }
    puts("swollen");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
