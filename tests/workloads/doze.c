/* Usage: doze
 * Suspends the machine for a few seconds. Only a board may run it. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/timerfd.h>
#include <unistd.h>

static double seconds_asleep(void)
{
    struct timespec awake;
    struct timespec all;
    clock_gettime(CLOCK_MONOTONIC, &awake);
    clock_gettime(CLOCK_BOOTTIME, &all);
    return (double)(all.tv_sec - awake.tv_sec) + (double)(all.tv_nsec - awake.tv_nsec) / 1e9;
}

/* The kernel sets the RTC for an alarm timer, and does not suspend if that is near or has passed. */
int main(void)
{
    int timer = timerfd_create(CLOCK_BOOTTIME_ALARM, 0);
    int state = open("/sys/power/state", O_WRONLY);
    for (int attempt = 0; attempt < 5 && seconds_asleep() < 2; attempt++) {
        struct timespec wait = {.tv_sec = 4 << attempt};
        if (timerfd_settime(timer, 0, &(struct itimerspec){wait, wait}, NULL) < 0 ||
            write(state, "mem", 3) < 0)
            perror("doze");
    }
    return seconds_asleep() < 2;
}
