/* Usage: herd PROCESSES PATHS REST_MS [CGROUP_FOLDER...]
 * Until its process group is killed, that many processes take turns of about a millisecond, one at a time on
 * each CPU, with that rest after each. The turns go round that many call paths, and the processes are dealt
 * out over the cgroups. So each of the three numbers can grow while the work and the switches stay the same.
 * It prints a line once all have started. */
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

enum {
    DEPTH = 12,
    PATHS_MAX = 1 << DEPTH,
};

struct member {
    sem_t called;
    long turn;
};

struct herd {
    struct member *members; /* shared by all the processes */
    long count;
    long paths;
    long rest_ms;
    long cpu_count;
};

static WORK void graze(double seconds)
{
    SPIN_FOR(seconds);
}

static WORK void go_left(long path, int depth, double seconds);

static WORK void go_right(long path, int depth, double seconds)
{
    if (depth)
        (path & 1 ? go_left : go_right)(path >> 1, depth - 1, seconds);
    else
        graze(seconds);
}

static WORK void go_left(long path, int depth, double seconds)
{
    if (depth)
        (path & 1 ? go_left : go_right)(path >> 1, depth - 1, seconds);
    else
        graze(seconds);
}

/* Turns vary in length, so that they cannot fall into step with a sampling period. */
static _Noreturn void take_turns(const struct herd *herd, long number)
{
    struct member *self = &herd->members[number];
    long after = number + herd->cpu_count;
    struct member *next = &herd->members[after < herd->count ? after : number % herd->cpu_count];
    for (unsigned seed = (unsigned)number;;) {
        if (sem_wait(&self->called) < 0)
            continue;
        go_left(self->turn % herd->paths, DEPTH, (500 + rand_r(&seed) % 1000) / 1e6);
        if (herd->rest_ms)
            usleep(1000 * herd->rest_ms);
        next->turn = self->turn + herd->cpu_count;
        sem_post(&next->called);
    }
}

static int pin(pid_t pid, const cpu_set_t *allowed, long nth)
{
    int cpu = 0;
    while (!CPU_ISSET(cpu, allowed) || nth-- > 0)
        cpu++;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    return sched_setaffinity(pid, sizeof(one), &one);
}

static int move(pid_t pid, const char *cgroup)
{
    char path[512];
    snprintf(path, sizeof(path), "%s/cgroup.procs", cgroup);
    FILE *file = fopen(path, "w");
    if (!file)
        return -1;
    fprintf(file, "%d", pid);
    return fclose(file);
}

int main(int argc, char **argv)
{
    cpu_set_t allowed;
    if (argc < 4 || sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
        return 2;
    struct herd herd = {NULL, strtol(argv[1], NULL, 10), strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10),
                        CPU_COUNT(&allowed)};
    if (herd.count < 1 || herd.paths < 1 || herd.paths > PATHS_MAX)
        return 2;
    herd.members = mmap(NULL, herd.count * sizeof(struct member), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (herd.members == MAP_FAILED)
        return 1;
    for (long number = 0; number < herd.count; number++) {
        sem_init(&herd.members[number].called, 1, 0);
        pid_t pid = fork();
        if (pid == 0)
            take_turns(&herd, number);
        if (pid < 0 || pin(pid, &allowed, number % herd.cpu_count) < 0 ||
            (argc > 4 && move(pid, argv[4 + number % (argc - 4)]) < 0)) {
            perror("herd");
            return 1;
        }
    }
    for (long number = 0; number < herd.cpu_count && number < herd.count; number++) {
        herd.members[number].turn = number;
        sem_post(&herd.members[number].called);
    }
    puts("started");
    fflush(stdout);
    return pause();
}
