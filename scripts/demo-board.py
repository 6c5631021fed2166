"""Boots the router of tests/vm/router.py in QEMU, loads its dnsmasq and its BusyBox, and reads their stacks back from a
collector on loopback. Everything that it makes is removed."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path += [str(TESTS / "e2e"), str(TESTS / "vm")]

from forwarders import TARGET_SHARE, is_whole_and_named  # noqa: E402
from harness import Lab, Source, samples  # noqa: E402
from router import APPLETS, SLOW_CPU, Routers  # noqa: E402

INTRODUCTION = """
Booting a router: two Cortex-A53s, 64 MB, Linux 5.10, squashfs under overlayfs. Its BusyBox, dnsmasq and musl have no
unwind tables, frame pointers, build ids or section headers. The agent runs with board/router.conf and reports over TLS.
Only the collector has the unstripped files. This takes about half a minute...
"""
SCRIPT = """
start_services
prepare_scripts
start_agent
dns_load 8
run_scripts 1.5
stop_agent
"""


def query(collector: Source, *arguments: str) -> str:
    print("\n$ perfmote-collector query", *arguments)
    return collector.text(*arguments)


def heaviest(folded: str, count: int) -> list[str]:
    return sorted(folded.splitlines(), key=lambda line: -int(line.split()[-1]))[:count]


def is_on_target(collector: Source, program: str, comms: tuple[str, ...]) -> bool:
    rows = [row for row in collector.profile() if row["comm"] in comms]
    whole = samples(rows, is_whole_and_named)
    print(f"{program}: {whole} of {samples(rows)} samples are whole from main, with every frame named")
    return whole >= TARGET_SHARE * samples(rows) > 0


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, closing(Lab(folder)) as lab:
        routers = Routers(lab)
        collector = routers.collector
        print(collector.log, INTRODUCTION, sep="", flush=True)
        print(routers.boot(SCRIPT, timeout_s=600, **SLOW_CPU).log, end="")
        for arguments in ["devices"], ["health"], ["profile", "--comm", "dnsmasq", "--limit", "8"]:
            print(query(collector, *arguments), end="")
        for comm in "dnsmasq", "ash", "awk", "gzip":
            print(*heaviest(query(collector, "profile", "--comm", comm, "--format", "folded"), 2), sep="\n")
        print()
        if not all([is_on_target(collector, "dnsmasq", ("dnsmasq",)), is_on_target(collector, "BusyBox", APPLETS)]):
            sys.exit(f"That is less than {TARGET_SHARE:.0%}.")


if __name__ == "__main__":
    main()
