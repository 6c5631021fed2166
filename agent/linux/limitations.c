#include "agent/linux/limitations.h"

#include "common/log.h"

const struct limitation_text limitation_texts[LIMITATIONS] = {
    [LACKS_PMU] = {"pmu", "sampling on hardware cycles",
                   "cpu-clock drives sampling, and cannot see code that runs with interrupts off",
                   "Enable the PMU and its interrupt in the kernel, the device tree or the hypervisor"},
    [LACKS_KERNEL_ADDRESSES] =
        {"kernel_addresses", "kernel addresses in /proc/kallsyms",
         "kernel time is kept under one [kernel] frame, and BPF programs have no lines",
         "Grant CAP_SYSLOG, set the sysctl kernel.kptr_restrict to 0 or 1, and build "
         "with CONFIG_KALLSYMS"},
    [LACKS_KSYMBOL_RECORDS] = {"ksymbol_records", "records of code that the kernel generates",
                               "BPF programs are found by polling, and short-lived ones show as [kernel]",
                               "Use Linux 5.1 or later"},
    [LACKS_BPF_LISTING] =
        {"bpf_listing", "the list of loaded BPF programs",
         "programs have no type, size or lines, and those loaded before the agent show as [kernel]",
         "Grant CAP_SYS_ADMIN, and build with CONFIG_BPF_SYSCALL"},
    [LACKS_BPF_JIT] = {"bpf_jit", "the BPF JIT compiler",
                       "programs' time shows under the kernel's interpreter, without names or lines",
                       "Set the sysctl net.core.bpf_jit_enable to 1"},
    [LACKS_BPF_KALLSYMS] =
        {"bpf_kallsyms", "generated code in /proc/kallsyms",
         "trampolines and dispatchers from before the agent show as [kernel], and so do programs before "
         "Linux 4.20",
         "Set the sysctls net.core.bpf_jit_harden to 0 and net.core.bpf_jit_kallsyms to 1"},
    [LACKS_NETLINK] = {"netlink", "rtnetlink",
                       "packets are not counted, and XDP and tc attachments are not reported",
                       "Let the agent open AF_NETLINK sockets"},
    [LACKS_CGROUP_SAMPLES] = {"cgroup_samples", "cgroup ids in samples",
                              "cgroups are read from /proc, and a very short process gets its parent's",
                              "Use Linux 5.7 or later, built with CONFIG_CGROUP_PERF"},
    [LACKS_CGROUP_MOUNT] = {"cgroup_mount", "a whole cgroup hierarchy, mounted",
                            "removals of the cgroups that are out of sight are not reported",
                            "Mount cgroup2, and run the agent in the host's cgroup namespace"},
    [LACKS_PROCESS_ACCESS] = {"process_access", "the mappings and files of other users' processes",
                              "those that started before the agent have no user frames",
                              "Grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, and mount /proc"},
    [LACKS_HOST_PIDS] = {"host_pids", "the host's PID namespace",
                         "processes outside this namespace show as [outside], without user frames",
                         "Run the agent in the host's PID namespace"},
    [LACKS_KERNEL_LOG] = {"kernel_log", "the kernel's log", "an OOM kill is reported without its victim",
                          "Grant CAP_SYSLOG, and let the agent read /dev/kmsg"},
    [LACKS_APPLIANCE] = {"appliance", "room for packets, drops, processes, vitals and incidents",
                         "they are not measured", "Raise --memory"},
    [LACKS_DROP_TRACING] = {"drop_tracing", "a BPF program on the kernel's drops",
                            "drops come from its counters, which name no function and miss a firewall's",
                            "Grant CAP_BPF, and use Linux 4.17 or later, built with CONFIG_BPF_EVENTS"},
    [LACKS_DROP_CPUS] = {"drop_cpus", "drops on nohz_full CPUs", "they are not counted",
                         "Name those CPUs in --cpus"},
    [LACKS_FOCUS] = {"focus", "room for waits, growth and ordered events", "they are not measured",
                     "Raise --memory"},
    [LACKS_THREADS] = {"threads", "some threads of --waits or --growth", "those are left out",
                       "Raise --memory, RLIMIT_MEMLOCK and RLIMIT_NOFILE, and grant CAP_SYS_PTRACE"},
    [LACKS_KERNEL_FRAMES] = {"kernel_frames", "the kernel's side",
                             "the command's time there has no stacks, and its events there are not counted",
                             "Run as root, or set the sysctl kernel.perf_event_paranoid to 1"},
    [LACKS_SECCOMP] = {"seccomp", "seccomp filters", "the agent's processes may make any system call",
                       "Build with CONFIG_SECCOMP_FILTER"},
    [LACKS_OWN_ACCOUNT] =
        {"own_account", "an account of its own for locked memory",
         "before Linux 5.11 the rings count against root's RLIMIT_MEMLOCK, and root's BPF loads may fail",
         "Grant CAP_SETUID, or start the agent as a user of its own"},
    [LACKS_IDENTITY] = {"identity", "a serial number, or a network address that lasts",
                        "boxes with this host name show as one device",
                        "Give each box a --device of its own"},
    [LACKS_TABLE_ROOM] = {"table_room", "room for every mapping, BPF program and attachment",
                          "frames in those that do not fit show as [unknown] or [kernel], and events and "
                          "counters are left out",
                          "Raise --memory"},
    [LACKS_STACK_COPIES] =
        {"stack_copies", "copies of the stack, which unwind tables need",
         "user stacks follow frame pointers only",
         "Raise --memory, lower --frequency, grant CAP_IPC_LOCK, or choose that with --unwind fp"},
    [LACKS_FILE_ANSWERS] = {"file_answers", "a file system that answers",
                            "stacks that reach into its files are marked [file not answering] until it does, "
                            "and those samples' frames there get no names",
                            "Look for an NFS or FUSE mount whose server has gone, or for failing flash"},
    [LACKS_COUNTERS] = {"counters", "some of the counters that were asked for",
                        "their events and metrics are absent", "`perfmote plan` gives the reason for each"},
    [LACKS_CGROUP_COUNTERS] = {"cgroup_counters", "the BPF program that counts by cgroup",
                               "counters are reported for the box alone",
                               "Grant CAP_BPF, and use Linux 5.10 or later, built with CONFIG_BPF_EVENTS"},
    /* The log has already told of these, with the reason. */
    [LACKS_BRANCHES] = {"branches", NULL, NULL, NULL},
    [LACKS_BRANCH_COUNTERS] = {"branch_counters", NULL, NULL, NULL},
    [LACKS_ALSO_SAMPLE] = {"also_sample", NULL, NULL, NULL},
    [LACKS_BPF_COUNTERS] =
        {"bpf_counters", "the kernel's statistics of BPF programs", "nothing is counted for programs",
         "Grant CAP_SYS_ADMIN, and use Linux 5.8 or later or set the sysctl kernel.bpf_stats_enabled to 1"},
    [LACKS_BPF_FENTRY] =
        {"bpf_fentry", "fentry on some or all BPF programs",
         "those have their runs and run time counted, and no events",
         "Load them with BTF, on a kernel that allows fentry (Linux 5.10 on x86-64, 6.0 on ARM64)"},
    [LACKS_BPF_HOLD] =
        {"bpf_hold", "a hold on some of the counted BPF programs",
         "those have only runs and run time, and lose up to their last second when they are unloaded",
         "Use Linux 5.11 or later, or load them after the agent, under `ulimit -l unlimited`"},
};

void limitations_log(struct limitations set, struct limitations *logged)
{
    for (int i = 0; i < LIMITATIONS; i++) {
        const struct limitation_text *text = &limitation_texts[i];
        if (text->feature && limitations_has(set, i) && !limitations_has(*logged, i))
            log_warning("doing without %s: %s. %s", text->feature, text->effect, text->remedy);
    }
    logged->bits |= set.bits;
}
