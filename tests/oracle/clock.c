/* Preloaded into the collector, so that a seed's days pass in a moment, and alike every time. The time of day
 * is the number in the file that ORACLE_CLOCK names. The time since boot follows it, or each step would look
 * like a leap of the clock. Timeouts are on the monotonic clock, which stays real. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S INT64_C(1000000000)

static const volatile int64_t *now_ns;

__attribute__((constructor)) static void map_clock(void)
{
    const char *path = getenv("ORACLE_CLOCK");
    int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    void *mapping = mmap(NULL, sizeof(*now_ns), PROT_READ, MAP_SHARED, file, 0);
    if (mapping == MAP_FAILED)
        abort();
    close(file);
    now_ns = mapping;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (!now_ns || (clock != CLOCK_REALTIME && clock != CLOCK_BOOTTIME))
        return (int)syscall(SYS_clock_gettime, clock, time);
    int64_t read_ns = *now_ns;
    *time = (struct timespec){.tv_sec = read_ns / NS_PER_S, .tv_nsec = read_ns % NS_PER_S};
    return 0;
}
