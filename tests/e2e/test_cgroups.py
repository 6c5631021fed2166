"""Samples carry their cgroup's path, and creations and removals are events."""

import os
import time
from datetime import datetime

import pytest
from harness import WORKLOADS, least_memory, run, through

OLD_KERNEL = (WORKLOADS / "old_kernel",)


def without(*kinds):
    """What to put before a command, so that it sees no hierarchy of those kinds."""
    return "unshare", "--mount", "sh", "-c", f'umount -a -t {",".join(kinds)} && exec "$@"', "-"


def cgroups_of(agent, *filters):
    return {row["cgroup"] for row in agent.profile(*filters) if through("run_round")(row)}


def history(agent, path):
    return [(event["kind"], event["path"]) for event in agent.rows("events", "--cgroup", path)]


def test_a_cgroup_that_came_and_went_within_a_batch(lab, v2):
    agent = lab.agent("--frequency", "997")
    before = time.time()
    path = v2.make("job 1")
    after = time.time()
    inode = v2.folder(path).stat().st_ino
    run(*v2.entering(path), WORKLOADS / "split", 0.02)
    v2.folder(path).rmdir()
    agent.stop()
    assert cgroups_of(agent) == {path}
    created, removed = agent.rows("events", "--cgroup", path)
    assert (created["kind"], created["id"], created["path"], created["window_ns"]) == ("cgroup_create", inode, path, 0)
    assert (removed["kind"], removed["id"], removed["path"]) == ("cgroup_remove", inode, path)
    assert before - 0.1 < datetime.fromisoformat(created["time"]).timestamp() < after + 0.1
    assert removed["window_ns"] > 0


def test_cgroups_from_before_the_agent_have_paths_and_the_filter_takes_a_subtree(lab, v2):
    paths = [v2.make(name) for name in ("web", "web/worker", "website")]
    agent = lab.agent("--frequency", "997")
    for path in paths:
        run(*v2.entering(path), WORKLOADS / "split", 0.05)
    v2.folder(paths[2]).rmdir()
    agent.stop()
    assert cgroups_of(agent) == cgroups_of(agent, "--cgroup", "/") == set(paths)
    assert cgroups_of(agent, "--cgroup", paths[0] + "/") == set(paths[:2])
    assert history(agent, v2.top) == [("cgroup_remove", paths[2])]


def test_a_path_that_is_used_again_gives_its_events_in_order(lab, v2):
    agent = lab.agent()
    for _ in range(3):
        path = v2.make("again")
        v2.folder(path).rmdir()
    agent.stop()
    assert history(agent, path) == [("cgroup_create", path), ("cgroup_remove", path)] * 3


def test_more_cgroups_than_the_table_holds_keep_their_paths_and_the_books_balance(lab, v2):
    old = [v2.make(f"old-{i}") for i in range(400)]
    agent = lab.agent("--frequency", "997", "--memory", least_memory("--output", "file", "--frequency", "997"), "--interval", "200ms")
    new = [v2.make(f"new-{i}") for i in range(400)]
    used = old[::80] + new[::80]
    for path in used:
        run(*v2.entering(path), WORKLOADS / "split", 0.03)
    agent.await_reading()
    for path in old + new:
        v2.folder(path).rmdir()
    agent.stop()
    assert cgroups_of(agent) == set(used)
    events = history(agent, v2.top)
    assert [path for kind, path in events if kind == "cgroup_create"] == new
    removed = [path for kind, path in events if kind == "cgroup_remove"]
    assert len(removed) == len(set(removed))
    assert len(removed) + agent.health()["events_dropped_by"]["cgroup_table_full"] == 800


@pytest.mark.parametrize("hierarchy, prefix", [
    ("v2", OLD_KERNEL),
    ("v1", ()),
    ("v1", without("cgroup2")),
    ("v1", without("cgroup2") + OLD_KERNEL),
], ids=["v2 on an old kernel", "hybrid", "v1 alone", "v1 on an old kernel"])
def test_where_samples_have_no_useful_id_cgroups_come_from_proc(lab, request, hierarchy, prefix):
    cgroups = request.getfixturevalue(hierarchy)
    if hierarchy == "v1" and any(os.stat(folder).st_nlink > 2 for folder in ("/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd") if os.path.exists(folder)):
        pytest.skip("this machine keeps its services in a hierarchy that the agent prefers to v1's cpu")
    cgroups.make("first")
    agent = lab.agent("--frequency", "997", "--interval", "1s", prefix=prefix)
    path = cgroups.make("service")
    # The last child is gone before /proc is read, and has to be given its parent's cgroup.
    service = lab.start(*cgroups.entering(path), "sh", "-c", f"{WORKLOADS}/split 0.6 && {WORKLOADS}/split 0.02; echo; read line")
    service.stdout.readline()
    agent.await_reading()
    service.communicate()
    cgroups.folder(path).rmdir()
    agent.stop()
    assert cgroups_of(agent) == {path}
    assert history(agent, path) == [("cgroup_create", path), ("cgroup_remove", path)]
    assert ("cgroup_samples" in agent.rows("devices")[0]["limitations"]) == (OLD_KERNEL[0] in prefix)


def test_a_box_without_cgroups_is_sampled_and_no_path_is_made_up(lab):
    agent = lab.agent("--frequency", "997", prefix=without("cgroup", "cgroup2") + OLD_KERNEL)
    run(WORKLOADS / "split", 0.1)
    agent.stop()
    assert cgroups_of(agent) == {""}
    assert {"cgroup_mount", "cgroup_samples", "ksymbol_records"} <= set(agent.rows("devices")[0]["limitations"])
