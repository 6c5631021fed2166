import shutil
import tempfile
import time

import pytest

pytest.register_assert_rewrite("harness")

from clickhouse import Cluster  # noqa: E402
from fleets import two_firmwares  # noqa: E402
from harness import WORKLOADS, Cgroups, Lab, run  # noqa: E402
from stored import Store  # noqa: E402


def new_lab():
    """In a folder that other users can enter, unlike pytest's own."""
    lab = Lab(tempfile.mkdtemp(prefix="perfmote-test-"))
    lab.folder.chmod(0o755)
    yield lab
    try:
        lab.close()
    finally:
        shutil.rmtree(lab.folder)


lab = pytest.fixture(new_lab, name="lab")
shared_lab = pytest.fixture(new_lab, name="shared_lab", scope="session")


@pytest.fixture(scope="session")
def recording(shared_lab):
    """A finished run of the real agent, in a file."""
    agent = shared_lab.agent("--frequency", "499", "--interval", "300ms", "--device", "box-1", "--label", "firmware=4.2")
    run(WORKLOADS / "split", 0.7)
    run("dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=800")
    time.sleep(0.3)
    agent.stop()
    return agent


@pytest.fixture(scope="session")
def firmwares(shared_lab):
    return two_firmwares(shared_lab)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("cluster"))
    try:
        yield Cluster(lab)
    finally:
        lab.close()


@pytest.fixture(params=["sqlite", "clickhouse"])
def store(request, lab):
    return Store(*(("--data", lab.folder / "data") if request.param == "sqlite" else request.getfixturevalue("cluster").new_store()))


def cgroups_in(kind, option, lab):
    cgroups = Cgroups.find(kind, option)
    if not cgroups:
        pytest.skip(f"this machine has no writable {kind} hierarchy with the option {option}")
    yield cgroups
    try:
        lab.close()
    finally:
        cgroups.close()


@pytest.fixture
def v2(lab):
    yield from cgroups_in("cgroup2", "rw", lab)


@pytest.fixture
def v1(lab):
    yield from cgroups_in("cgroup", "cpu", lab)
