"""Boots an ARM64 board in QEMU, profiles it on cycles through a collector on loopback, and reads the result back
over HTTP. Everything that it makes is removed."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path += [str(TESTS / "e2e"), str(TESTS / "vm")]

from board import Rack  # noqa: E402
from harness import Lab, Source  # noqa: E402

SCRIPT = """
mount_cgroup2
mkdir /sys/fs/cgroup/service
start_agent --frequency 499 --interval 2s --label demo=yes
in_cgroup /sys/fs/cgroup/service split 5 &
split_pid=$!
dd if=/dev/urandom of=/dev/null bs=64k count=1500 2>/dev/null
wait $split_pid
stop_agent
"""


def query(collector: Source, *arguments: str) -> str:
    print("\n$ perfmote-collector query", *arguments, *collector.flags)
    return collector.text(*arguments)


def heaviest(folded: str, count: int) -> list[str]:
    return sorted(folded.splitlines(), key=lambda line: -int(line.split()[-1]))[:count]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, closing(Lab(folder)) as lab:
        collector = lab.collector()
        print(collector.log, end="")
        print("Booting a Cortex-A53 with Linux 6.1. It runs dd, and a program that splits its time 3:1 between two "
              "functions...", flush=True)
        print(Rack(collector).boot(SCRIPT).log, end="")
        for arguments in ["devices"], ["health"], ["profile", "--event", "cycles", "--limit", "8"]:
            print(query(collector, *arguments), end="")
        for choice in ["--comm", "dd"], ["--cgroup", "/service"]:
            print(*heaviest(query(collector, "profile", *choice, "--format", "folded"), 2), sep="\n")


if __name__ == "__main__":
    main()
