/* Usage: ping_pong CGROUP CGROUP
 * Two processes, one in each cgroup's folder, pass a byte back and forth. Run it on one CPU. Prints the
 * nanoseconds for each context switch, from the quickest of several rounds. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 15,
    TRIPS = 10000,
};

static int enter(const char *folder)
{
    char path[512];
    snprintf(path, sizeof(path), "%s/cgroup.procs", folder);
    FILE *file = fopen(path, "w");
    return !file || (fputs("0", file) < 0) + fclose(file);
}

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    int there[2];
    int back[2];
    char byte = 0;
    if (argc != 3 || pipe(there) || pipe(back))
        return 2;
    int is_child = fork() == 0;
    close(is_child ? there[1] : back[1]);
    if (enter(argv[1 + is_child]))
        return 1;
    while (is_child)
        if (read(there[0], &byte, 1) != 1 || write(back[1], &byte, 1) != 1)
            return 0;
    double least = 1e18;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now_ns();
        for (int trip = 0; trip < TRIPS; trip++)
            if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
                return 1;
        double each = (now_ns() - start) / (2 * TRIPS);
        least = each < least ? each : least;
    }
    printf("%.1f\n", least);
    return 0;
}
