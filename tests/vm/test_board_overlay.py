"""Programs on a router's overlayfs that are changed, as by an upgrade or a developer's copy. Each is a build of the
forwarder, and one that was taken for another would have neither whole stacks nor names."""

import pytest
from forwarders import assert_whole_and_named
from router import SLOW_CPU

# Under emulation a CPU counts cycles while it sleeps, which lowers their rate of samples for a moment afterwards.
SCRIPT = """
cd /bin
begin() {
    $1 1000 $2 &
    until grep -q $2 /proc/$!/comm; do sleep 0.05; done
    kill -STOP $!
    script_pids="${script_pids:-} $!"
}
begin bare-static overwritten; cat frames-static >bare-static
begin tables-static replaced; cp frames-static new; mv new tables-static
begin bare-dynamic touched; touch bare-dynamic /lib/libc.so
start_agent --sample-event cpu-clock
run_scripts 0.6

chmod 700 tables-sstrip
sampler=$(perfmote status | sed -n 's/^sampler_pid *//p')
sleep 1; kill -STOP $sampler; tables-sstrip 0.15 gone; kill -CONT $sampler

cat /rom/bin/tables-static >frames-dynamic; frames-dynamic 0.4 copied
perfmote status >/dev/null # which has the agent read its rings, while the file is still the one that ran
cat /rom/bin/bare-static >frames-dynamic; frames-dynamic 0.4 copied-again
stop_agent
"""


@pytest.fixture(scope="module")
def changed(routers):
    return routers.boot(SCRIPT, timeout_s=400, **SLOW_CPU)


@pytest.mark.parametrize("comm", ["overwritten", "replaced", "touched"])
def test_a_program_that_runs_from_flash_is_not_taken_for_what_now_has_its_path(changed, comm):
    assert_whole_and_named(changed.profile("--comm", comm), 10)


def test_a_program_that_was_copied_up_is_found_when_its_process_has_gone(changed):
    assert_whole_and_named(changed.profile("--comm", "gone"), 3)


@pytest.mark.parametrize("comm", ["copied", "copied-again"])
def test_a_program_that_is_written_over_one_in_flash_is_known_each_time(changed, comm):
    assert_whole_and_named(changed.profile("--comm", comm), 10)
