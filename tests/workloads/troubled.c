/* Usage: troubled ACT SECONDS
 * A daemon with one trouble. It prints what it has measured of that, and stays until its standard input ends.
 *   lock    waits for a lock, and naps in between; the seconds of each
 *   disk    syncs a file in the current folder; the seconds
 *   crowded computes, and is meant to share its CPU; the seconds for which it had none
 *   chatter two threads pass a byte; the nanoseconds for each switch
 *   throng  200 threads nap; the seconds of all
 *   spike   computes; its CPU seconds
 *   brk, mmap, huge
 *           leaks in that way, and takes and returns ten times as much; the growth in resident bytes */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

#define TIMED(total, work)                                                                                   \
    do {                                                                                                     \
        (total) -= now();                                                                                    \
        work;                                                                                                \
        (total) += now();                                                                                    \
    } while (0)

enum {
    THRONG = 200,
    LEAK_BYTES = 96 << 10,
    SCRATCH_BYTES = 1 << 20,
    HUGE_BYTES = 2 << 20,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static double end;
static int there[2];
static int back[2];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *hold_lock(void *unused)
{
    while (now() < end) {
        pthread_mutex_lock(&lock);
        usleep(300000);
        pthread_mutex_unlock(&lock);
        usleep(20000);
    }
    return unused;
}

static WORK void take_lock(void)
{
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    __asm__ volatile("");
}

static WORK void nap_often(void)
{
    for (double until = now() + 0.1; now() < until;)
        usleep(200);
}

static void wait_for_lock(void)
{
    pthread_t holder;
    double locked = 0;
    double napped = 0;
    usleep(500000); /* a slow board's agent takes a moment to notice a new process */
    pthread_create(&holder, NULL, hold_lock, NULL);
    while (now() < end) {
        TIMED(napped, nap_often());
        TIMED(locked, take_lock());
    }
    printf("%f %f\n", locked, napped);
}

static WORK void *nap_in_throng(void *napped)
{
    while (now() < end)
        TIMED(*(double *)napped, usleep(100000));
    return NULL;
}

static void throng(void)
{
    pthread_t threads[THRONG];
    double napped[THRONG] = {0};
    double total = 0;
    for (int i = 0; i < THRONG; i++)
        pthread_create(&threads[i], NULL, nap_in_throng, &napped[i]);
    for (int i = 0; i < THRONG; i++) {
        pthread_join(threads[i], NULL);
        total += napped[i];
    }
    printf("%f\n", total);
}

static WORK void sync_file(void)
{
    double synced = 0;
    int fd = open("synced", O_CREAT | O_WRONLY, 0600);
    while (now() < end && pwrite(fd, "x", 1, 0) == 1)
        TIMED(synced, fsync(fd));
    printf("%f\n", synced);
}

static WORK void compute(int tells_wait)
{
    double began = now();
    while (now() < end)
        SPIN(100000);
    printf("%f\n", tells_wait ? now() - began - thread_seconds() : thread_seconds());
}

static void *echo(void *unused)
{
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
        continue;
    return unused;
}

static WORK void chatter(void)
{
    pthread_t other;
    char byte = 0;
    double least = 1;
    if (pipe(there) || pipe(back) || pthread_create(&other, NULL, echo, NULL))
        exit(1);
    usleep(200000);
    while (now() < end) {
        double spent = 0;
        TIMED(spent, for (int trip = 0; trip < 5000; trip++) if (write(there[1], &byte, 1) != 1 ||
                                                                 read(back[0], &byte, 1) != 1) exit(1));
        least = spent < least ? spent : least;
    }
    printf("%.1f\n", least * 1e9 / 10000);
}

static char *take(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static WORK void keep_session(const char *way)
{
    size_t size = *way == 'h' ? HUGE_BYTES : LEAK_BYTES;
    char *bytes = *way == 'b' ? (char *)syscall(SYS_brk, 0) : take(*way == 'h' ? 2 * size : size);
    if (*way == 'b')
        syscall(SYS_brk, bytes + size);
    if (*way == 'h')
        madvise(bytes += -(uintptr_t)bytes % size, size, MADV_HUGEPAGE);
    memset(bytes, 1, size);
    __asm__ volatile("" : : "r"(bytes) : "memory");
}

static WORK void use_scratch(void)
{
    char *bytes = memset(take(SCRATCH_BYTES), 1, SCRATCH_BYTES);
    __asm__ volatile("" : : "r"(bytes) : "memory");
    munmap(bytes, SCRATCH_BYTES);
}

static long resident_bytes(void)
{
    char text[128] = "";
    int fd = open("/proc/self/statm", O_RDONLY);
    if (read(fd, text, sizeof(text) - 1) < 0 || close(fd))
        exit(1);
    return strtol(strchr(text, ' '), NULL, 10) * getpagesize();
}

static void leak(const char *way)
{
    usleep(500000);
    long before = resident_bytes();
    while (now() < end) {
        keep_session(way);
        if (*way != 'h')
            use_scratch();
        usleep(10000);
    }
    printf("%ld\n", resident_bytes() - before);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    end = now() + strtod(argv[2], NULL);
    if (strcmp(argv[1], "lock") == 0)
        wait_for_lock();
    else if (strcmp(argv[1], "throng") == 0)
        throng();
    else if (strcmp(argv[1], "disk") == 0)
        sync_file();
    else if (strcmp(argv[1], "chatter") == 0)
        chatter();
    else if (strcmp(argv[1], "spike") == 0 || strcmp(argv[1], "crowded") == 0)
        compute(*argv[1] == 'c');
    else
        leak(argv[1]);
    fflush(stdout);
    return getchar() != EOF;
}
