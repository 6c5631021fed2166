import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import WORKLOADS, Lab, run  # noqa: E402


def new_lab():
    """In a folder that other users can enter, unlike pytest's own."""
    lab = Lab(tempfile.mkdtemp(prefix="perfmote-test-"))
    lab.folder.chmod(0o755)
    yield lab
    lab.close()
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


class Cgroups:
    """Makes cgroups below one of its own in a mounted hierarchy, and removes them."""

    def __init__(self, mount):
        self.mount = Path(mount)
        self.top = f"/perfmote-test-{os.getpid()}"

    def make(self, name):
        """Returns its path in the hierarchy."""
        self.folder(f"{self.top}/{name}").mkdir(parents=True)
        return f"{self.top}/{name}"

    def folder(self, path):
        return self.mount / path.lstrip("/")

    def entering(self, path):
        """What to put before a command, to run it in that cgroup."""
        return "sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.folder(path)

    def close(self):
        for folder, _, _ in os.walk(self.folder(self.top), topdown=False):
            os.rmdir(folder)


def cgroups_in(kind, option, lab):
    for line in Path("/proc/mounts").read_text().splitlines():
        _, mount, found, options = line.split()[:4]
        if found == kind and option in options.split(","):
            cgroups = Cgroups(mount)
            yield cgroups
            lab.close()
            cgroups.close()
            return
    pytest.skip(f"this machine has no writable {kind} hierarchy with the option {option}")


@pytest.fixture
def v2(lab):
    yield from cgroups_in("cgroup2", "rw", lab)


@pytest.fixture
def v1(lab):
    yield from cgroups_in("cgroup", "cpu", lab)
