/* set_time SECONDS PROGRAM ARGUMENT...: runs a program with the clock set, and then sets it back. A 32-bit
 * BusyBox does not work past 2038. It is only for a guest. */
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct timespec before;
    int status = 1;
    if (argc < 3 || clock_gettime(CLOCK_REALTIME, &before) < 0 ||
        clock_settime(CLOCK_REALTIME, &(struct timespec){.tv_sec = strtoll(argv[1], NULL, 10)}) < 0)
        return 2;
    if (fork() == 0)
        return execvp(argv[2], argv + 2);
    wait(&status);
    return clock_settime(CLOCK_REALTIME, &before) < 0 || status;
}
