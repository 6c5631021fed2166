#include "agent/run/usage.h"

#include <unistd.h>

#include "agent/linux/procfs.h"
#include "common/clock.h"

static int64_t cpu_of(int pid)
{
    clockid_t clock;
    return pid > 0 && clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
}

uint64_t usage_cpu_ns(struct usage *usage, int courier_pid)
{
    if (courier_pid != usage->courier_pid)
        *usage = (struct usage){courier_pid, 0, usage->past_couriers_cpu_ns + usage->courier_cpu_ns};
    int64_t courier_ns = cpu_of(courier_pid);
    usage->courier_cpu_ns = GREATER(courier_ns, usage->courier_cpu_ns);
    return (uint64_t)(cpu_of(getppid()) + usage->courier_cpu_ns + usage->past_couriers_cpu_ns);
}

uint64_t usage_memory_bytes(int courier_pid, int worker_pid)
{
    const int pids[] = {getpid(), getppid(), courier_pid, worker_pid};
    uint64_t total = 0;
    for (size_t i = 0; i < COUNT_OF(pids); i++) {
        uint64_t bytes = procfs_pss_bytes(pids[i]);
        if (!bytes)
            return 0;
        total += bytes;
    }
    return total;
}
