"""CPUs that are missing at start, or that go and come back."""

import pytest
from harness import samples, through

FREQUENCY = 199


@pytest.fixture(scope="module")
def hotplug(rack):
    return rack.boot(f"""
        name_run sparse
        set_online 1 0
        cat /sys/devices/system/cpu/online
        start_agent --frequency {FREQUENCY}
        for cpu in 0 2 3; do
            taskset -c $cpu tasks name on-$cpu 0.5
        done
        stop_agent
        set_online 1 1

        name_run returning
        start_agent --frequency {FREQUENCY} --interval 1s
        taskset -c 2 tasks name before 0.5
        set_online 2 0
        taskset -c 3 tasks name meanwhile 0.5
        set_online 2 1
        sleep 1.5
        taskset -c 2 tasks name after 0.5
        stop_agent
    """, cpus=4)


def assert_sampled_on(device, comm, cpu):
    """The workload ran for half a second of the guest's clock, which goes on while its four CPUs wait for the host's."""
    rows = [row for row in device.profile("--comm", comm) if through("first_act")(row)]
    assert {row["cpu"] for row in rows} == {cpu}
    assert samples(rows) > FREQUENCY / 20


def test_sparse_online_cpus_are_each_sampled_under_their_own_number(hotplug):
    assert hotplug.output == "0,2-3\n"
    for cpu in 0, 2, 3:
        assert_sampled_on(hotplug["sparse"], f"on-{cpu}", cpu)
    assert hotplug["sparse"].profile("--idle", "--cpu", 1) == []


def test_a_cpu_that_goes_offline_keeps_its_samples_and_the_others_go_on(hotplug):
    assert_sampled_on(hotplug["returning"], "before", 2)
    assert_sampled_on(hotplug["returning"], "meanwhile", 3)
    assert hotplug["returning"].health()["samples_dropped"] == 0


def test_a_cpu_that_returns_is_sampled_again_within_about_an_interval(hotplug):
    assert_sampled_on(hotplug["returning"], "after", 2)
