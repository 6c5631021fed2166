"""A board that goes wrong fails its test, and shows why."""

from board import X86_KERNEL


def test_a_board_returns_its_scripts_output_and_status(rack):
    boot = rack.boot("cat /etc/greeting; nproc; grep -o probe=1 /proc/cmdline; (exit 3); echo unreached",
                     status=None, cpus=3, cmdline="probe=1", files={"/etc/greeting": "hello\n"})
    assert (boot.output, boot.status) == ("hello\n3\nprobe=1\n", 3)


def test_an_x86_board_outlives_its_kernel_patching_the_scheduler(rack):
    """Opening the first perf event does that too."""
    boot = rack.boot("""
        yes | cat >/dev/null &
        while :; do usleep 100; done &
        for _ in $(seq 200); do
            echo 1 >/proc/sys/kernel/sched_schedstats
            echo 0 >/proc/sys/kernel/sched_schedstats
        done
        nproc
    """, kernel=X86_KERNEL)
    assert boot.output == "2\n"
