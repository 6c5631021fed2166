#include "agent/linux/perf_event.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "agent/linux/locked_memory.h"
#include "agent/linux/rights.h"
#include "agent/linux/ring.h"
#include "agent/linux/small_file.h"
#include "common/clock.h"

static struct {
    int pid;
    bool lacks_kernel;
} scope = {.pid = -1};

int perf_open_thread(const struct perf_event_attr *attr, int tid, int cpu, int leader_fd)
{
    struct perf_event_attr copy = *attr; /* the kernel writes to it on E2BIG */
    copy.exclude_kernel |= scope.lacks_kernel;
    copy.exclude_hv |= scope.lacks_kernel;
    copy.exclude_callchain_kernel |= scope.lacks_kernel;
    long fd = syscall(SYS_perf_event_open, &copy, tid, cpu, leader_fd, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : (int)fd;
}

int perf_open(const struct perf_event_attr *attr, unsigned cpu, int leader_fd)
{
    struct perf_event_attr copy = *attr;
    copy.inherit = scope.pid > 0;
    return perf_open_thread(&copy, scope.pid, (int)cpu, leader_fd);
}

void perf_narrow_to(int pid)
{
    scope.pid = pid;
    scope.lacks_kernel = perf_try_open(&(struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                                 .size = sizeof(struct perf_event_attr),
                                                                 .disabled = 1},
                                       UINT32_MAX) == -EACCES;
}

bool perf_lacks_kernel(void)
{
    return scope.lacks_kernel;
}

void perf_apply_code(struct perf_event_attr *attr, const struct event_code *code)
{
    attr->type = code->type;
    attr->config = code->config[0];
    attr->config1 = code->config[1];
    attr->config2 = code->config[2];
    attr->exclude_user = code->exclude_user;
    attr->exclude_kernel = code->exclude_kernel;
    attr->exclude_hv = code->exclude_user || code->exclude_kernel;
}

struct perf_event_attr perf_member_attr(const struct perf_event_attr *samples,
                                        const struct sample_group *group, size_t member)
{
    struct perf_event_attr attr =
        member ? (struct perf_event_attr){.size = sizeof(attr), .use_clockid = 1, .clockid = CLOCK_MONOTONIC}
               : *samples;
    perf_apply_code(&attr, &group->codes[member]);
    /* A member that asks for the counters alone needs no branch recorder of its own. */
    attr.branch_sample_type = (member ? 0 : group->branches.sample_type & ~BRANCH_SAMPLE_COUNTERS) |
                              (group->logging >> member & 1 ? BRANCH_SAMPLE_COUNTERS : 0);
    attr.sample_type |= attr.branch_sample_type ? PERF_SAMPLE_BRANCH_STACK : 0;
    if (member)
        return attr;
    attr.pinned = group->pinned;
    attr.sample_freq = group->frequency;
    if (group->period) { /* a software event that is asked for its period samples every occurrence */
        attr.freq = 0;
        attr.sample_period = group->period;
        attr.sample_type &= ~(uint64_t)PERF_SAMPLE_PERIOD;
    }
    if (group->read_count) {
        attr.sample_type |= PERF_SAMPLE_READ;
        attr.read_format = PERF_FORMAT_GROUP;
    }
    return attr;
}

bool perf_is_clock(const struct event_code *code)
{
    return code->type == PERF_TYPE_SOFTWARE && code->config[0] <= PERF_COUNT_SW_TASK_CLOCK;
}

bool perf_cycles_fire(void)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr), .config = PERF_COUNT_HW_CPU_CYCLES, .sample_period = 500000};
    int fd = perf_open_thread(&attr, 0, -1, -1);
    struct ring ring;
    if (fd < 0 || ring_map(&ring, fd, (size_t)getpagesize()) < 0)
        return true;
    int64_t until_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 50 * NS_PER_MS;
    while (!ring_head(&ring) && clock_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns)
        continue;
    bool fired = ring_head(&ring);
    ring_close(&ring);
    return fired;
}

uint64_t perf_measure_cycles_hz(void)
{
    struct perf_event_attr attr = {.size = sizeof(attr),
                                   .config = PERF_COUNT_HW_CPU_CYCLES,
                                   .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING};
    struct {
        uint64_t cycles;
        uint64_t ns;
    } counted = {0};
    int fd = perf_open_thread(&attr, 0, -1, -1);
    while (counted.ns < 3 * NS_PER_MS && read(fd, &counted, sizeof(counted)) > 0 && counted.ns)
        continue;
    file_close(&fd);
    uint64_t mhz = counted.ns ? counted.cycles * 1000 / counted.ns : 0;
    return mhz < 50 ? 0 : mhz * 1000000;
}

uint64_t perf_generic_config(const char *pmu, uint32_t type, uint64_t config)
{
    return strncmp(pmu, "cpu_", 4) == 0 ? (uint64_t)type << 32 | config : config;
}

/* Mainline reads every level above 2 as 2. A patch that Debian, Ubuntu and older Android kernels carry adds
 * one that refuses all but CAP_SYS_ADMIN: 3, or on Ubuntu 4. */
static void explain_refusal(struct error *error)
{
    long paranoid = file_number("/proc/sys/kernel/perf_event_paranoid", 2);
    bool knows_perfmon = file_number("/proc/sys/kernel/cap_last_cap", CAP_PERFMON) >= CAP_PERFMON;
    bool perfmon_suffices = knows_perfmon && paranoid <= 2;
    bool should_be_let = paranoid <= 0 || rights_capable(CAPABILITY(SYS_ADMIN)) ||
                         (perfmon_suffices && rights_capable(CAPABILITY(PERFMON)));
    if (scope.pid > 0 && !should_be_let) {
        error_write(error,
                    "not permitted to sample a command. Run as root, or set the sysctl "
                    "kernel.perf_event_paranoid to 2 (it is %ld)",
                    paranoid);
        return;
    }
    if (should_be_let)
        error_write(
            error,
            "The agent has the rights that the kernel asks for, so something else refuses. Run it in the "
            "host's user namespace, and allow perf_event_open in any seccomp profile and SELinux policy");
    else if (!knows_perfmon)
        error_write(error,
                    "Run as root, grant CAP_SYS_ADMIN (this kernel has no CAP_PERFMON), or set the sysctl "
                    "kernel.perf_event_paranoid to 0 (it is %ld)",
                    paranoid);
    else if (perfmon_suffices)
        error_write(
            error,
            "Run as root, grant CAP_PERFMON, or set the sysctl kernel.perf_event_paranoid to 0 (it is %ld)",
            paranoid);
    else
        error_write(
            error,
            "CAP_PERFMON is not enough on Debian's, Ubuntu's and Android's kernels while the sysctl "
            "kernel.perf_event_paranoid is above 2 (it is %ld). Run as root, grant CAP_SYS_ADMIN, or set "
            "that to 2 and grant CAP_PERFMON",
            paranoid);
    error_prefix(error, "not permitted to sample the whole box. ");
}

int perf_explain(int result, const char *event_name, unsigned cpu, struct error *error)
{
    switch (-result) {
    case EACCES:
    case EPERM:
        explain_refusal(error);
        return result;
    case ENOSYS:
        return error_set(error, -result, "this kernel has no perf events. Build it with CONFIG_PERF_EVENTS");
    case EMFILE:
        return error_set(error, -result, "out of file descriptors on CPU %u. Raise RLIMIT_NOFILE (ulimit -n)",
                         cpu);
    case ENOENT:
    case EOPNOTSUPP:
        return error_set(
            error, -result,
            "CPU %u cannot sample on %s. Leave out --sample-event to get the best event that it has", cpu,
            event_name);
    default:
        return error_set(error, -result, "cannot open the event %s on CPU %u: %s", event_name, cpu,
                         strerror(-result));
    }
}

int perf_try_open(const struct perf_event_attr *attr, unsigned cpu)
{
    int fd = perf_open(attr, cpu, -1);
    return fd < 0 ? fd : close(fd);
}

static struct perf_event_attr software_attr(uint64_t config, uint64_t sample_type)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(struct perf_event_attr),
        .config = config,
        .sample_type = sample_type,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .disabled = 1,
        .watermark = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC, /* PMUs that use NMIs refuse CLOCK_BOOTTIME */
    };
}

/* attr.build_id stays off: the kernel leaks its flag into the records of every other profiler on the box. */
static int probe_sideband(struct perf_event_attr *attr, unsigned cpu)
{
    *attr = software_attr(PERF_COUNT_SW_DUMMY, PERF_SAMPLE_TID | PERF_SAMPLE_TIME);
    attr->comm = attr->comm_exec = attr->task = attr->mmap = attr->mmap2 = 1;
    int result = perf_try_open(attr, cpu);
    if (result < 0)
        return result;

    attr->cgroup = 1;
    attr->cgroup = perf_try_open(attr, cpu) == 0;
    return 0;
}

static void probe_audit(struct perf_event_attr *attr, unsigned cpu)
{
    *attr = software_attr(PERF_COUNT_SW_DUMMY, PERF_SAMPLE_TID | PERF_SAMPLE_TIME);
    attr->ksymbol = attr->bpf_event = 1;
    attr->ksymbol = scope.pid < 0 && perf_try_open(attr, cpu) == 0;
}

/* exclude_idle stays off: it would drop the interrupts and softirqs that land on an idle CPU. */
static void probe_samples(struct perf_event_attr *attr, unsigned frequency, unsigned cpu)
{
    *attr = software_attr(PERF_COUNT_SW_CPU_CLOCK, PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                       PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN |
                                                       PERF_SAMPLE_CGROUP);
    attr->freq = 1;
    attr->sample_freq = frequency;
    if (file_number("/proc/sys/kernel/perf_event_max_stack", 0) > RECORD_FRAMES_MAX)
        attr->sample_max_stack = RECORD_FRAMES_MAX;
    if (perf_try_open(attr, cpu) < 0)
        attr->sample_type &= ~(uint64_t)PERF_SAMPLE_CGROUP;
}

bool perf_setup_copy_stacks(struct perf_setup *setup, uint64_t registers, uint32_t stack_bytes, unsigned cpu)
{
    struct perf_event_attr attr = setup->samples;
    attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr.sample_regs_user = registers;
    attr.sample_stack_user = stack_bytes;
    if (perf_try_open(&attr, cpu) < 0)
        return false;
    setup->samples = attr;
    return true;
}

int perf_setup_probe(struct perf_setup *setup, unsigned frequency, unsigned cpu,
                     struct limitations *limitations, struct error *error)
{
    limitations_add(limitations, LACKS_OWN_ACCOUNT, locked_memory_burdens_root());
    int result = probe_sideband(&setup->sideband, cpu);
    if (result < 0)
        return perf_explain(result, "dummy", cpu, error);
    probe_audit(&setup->audit, cpu);
    limitations_add(limitations, LACKS_KSYMBOL_RECORDS, !setup->audit.ksymbol);
    long most = file_number("/proc/sys/kernel/perf_event_max_sample_rate", frequency);
    if ((long)frequency > most)
        return error_set(error, EINVAL,
                         "--frequency %u is above this kernel's limit of %ld. Lower it, or raise the sysctl "
                         "kernel.perf_event_max_sample_rate",
                         frequency, most);
    probe_samples(&setup->samples, frequency, cpu);
    limitations_add(limitations, LACKS_CGROUP_SAMPLES, !(setup->samples.sample_type & PERF_SAMPLE_CGROUP));

    struct perf_event_attr cycles = setup->samples;
    cycles.type = PERF_TYPE_HARDWARE;
    cycles.config = PERF_COUNT_HW_CPU_CYCLES;
    cycles.freq = 0; /* which would wake nohz_full CPUs */
    cycles.sample_period = 1000000;
    limitations_add(limitations, LACKS_PMU, perf_try_open(&cycles, cpu) < 0);
    return 0;
}
