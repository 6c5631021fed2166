"""The web page in Chromium. The steps are in collector/page/tests; every scenario also fails on a script
error, a breach of the page's policy, or a request to another site. PERFMOTE_SCREENSHOTS names a folder for pictures."""

import json
import random
import re
import shutil
import subprocess
import tempfile
import time
from types import SimpleNamespace

import pytest
import troubles
import wire
from fleets import COMM, DEVICE, SITE, branch_capture, copies, counted, interval, send
from harness import AGENT, COLLECTOR, ROOT, WORKLOADS, Lab, eventually, run
from namespaces import Router
from programs import BPF_LAB, FILTER, Loader, unique
from simulated import MIX, box

PAGE = ROOT / "collector/page"


@pytest.fixture(scope="module")
def browse():
    with tempfile.TemporaryDirectory(prefix="perfmote-test-") as folder:
        lab = Lab(folder)
        driver = lab.start("node", PAGE / "tests/driver.js", shutil.which("chromium"), text=True)

        def play(scenario, collector, **facts):
            facts = {"comm": COMM, "device": DEVICE, "site": SITE, "program": FILTER, **facts}
            print(json.dumps([scenario, collector.url, facts]), file=driver.stdin, flush=True)
            failure = json.loads(driver.stdout.readline())
            if failure:
                pytest.fail(failure, pytrace=False)

        try:
            yield play
            driver.stdin.close()
            assert driver.wait(60) == 0
        finally:
            lab.close()


@pytest.mark.parametrize("scenario", ["fromFleetToCause", "profile", "compareDevicesAndTimes", "counters", "bpf", "markupAndEmptyStates",
                                      "keyboard", "finger", "everyViewForEveryone"])
def test_with_the_real_agents_data(browse, firmwares, scenario):
    browse(scenario, firmwares)


def test_a_second_event_has_its_own_flame_graph(browse, lab):
    collector = lab.collector()
    agent = lab.agent("--collector", collector.url, "--interval", "500ms", "--also-sample", "page-faults/period=100/", "--unwind", "fp")
    run(WORKLOADS / "kernel_faults", 100000)
    run(WORKLOADS / "split", 0.5)
    agent.stop()
    browse("secondEvent", collector)


def test_packets_drops_memory_and_vitals(browse, lab):
    router = Router(lab)
    for firmware, rules in ("4.1", 100), ("4.2", 2000):
        router.set_rules(rules)
        agent = lab.agent("--interval", "300ms", "--frequency", "999", "--label", f"firmware={firmware}", prefix=router.prefix)
        leaker = lab.start(WORKLOADS / "swell", 400000, 0)
        leaker.stdout.readline()
        time.sleep(0.6)
        router.send(10000, 10000)
        time.sleep(0.6)
        agent.stop()
        leaker.kill()
        run(COLLECTOR, "import", "--data", lab.folder / "data", agent.output)
    collector = lab.collector()
    browse("appliance", collector)
    browse("everyViewForEveryone", collector, views="network")


def test_an_order_from_the_page_leads_to_its_waits(browse, lab):
    collector = lab.collector()
    lab.agent("--collector", collector.url, "--device", "edge", "--interval", "2s", "--allow-orders")
    troubles.start(lab, "lock", 60)
    eventually(lambda: collector.rows("timeline", "--step", "1s")[1:])
    browse("closerLook", collector, daemon=troubles.NAME)


def test_pictures_open_from_a_file(browse, lab, firmwares):
    for form in "html", "svg":
        firmwares.text("profile", "--comm", COMM, "--label", "firmware=4.2", "--format", form, "-o", lab.folder / f"profile.{form}")
        firmwares.text("diff", "--comm", COMM, "--label", "firmware=4.2", "--base-label", "firmware=4.1", "-o", lab.folder / f"diff.{form}")
    browse("pictures", SimpleNamespace(url=lab.folder.as_uri()))


def test_a_collector_that_hangs_is_noticed(browse, firmwares):
    browse("hangingCollector", firmwares, pid=firmwares.process.pid)


def test_a_box_that_was_upgraded_keeps_each_firmwares_own_load(browse, lab):
    """Each run samples one command, so that other work on this machine is not in its load."""
    for firmware, work in ("4.1", f"{WORKLOADS / 'split'} 1.2"), ("4.2", f"{WORKLOADS / 'split'} 0.05; sleep 1.2"):
        output = lab.folder / f"{firmware}.pfm"
        run(AGENT, "run", "--label", f"firmware={firmware}", "--output", output, "--", "sh", "-c", work)
        run(COLLECTOR, "import", "--data", lab.folder / "data", output)
    browse("upgradedBox", lab.collector())


def test_a_silent_box_and_a_live_one(browse, lab):
    """The silent one's batches are a real agent's, dated three hours back."""
    quiet = lab.agent("--device", "quiet", "--interval", "300ms", "--event", "cpu-clock")
    run(WORKLOADS / "split", 1)
    collector = lab.collector()
    send(collector, list(wire.dated_back(quiet.output.read_bytes(), 3 * 3600)))
    lab.agent("--collector", collector.url, "--device", "live", "--interval", "500ms")
    run(WORKLOADS / "split", 0.5)
    eventually(lambda: collector.profile("--device", "live", "--function", "heavy") and collector.profile("--device", "live", "--function", "main"))
    browse("silentBox", collector)
    lab.start(WORKLOADS / "split", 60)
    browse("downloadFromLiveBox", collector)


def test_counters_across_a_gap(browse, lab):
    """From hand-built batches."""
    collector = lab.collector()
    send(collector, [counted("gappy", n, cgroups=["/system.slice/web"]) for n in (0, 2, 1000)])
    browse("countersWithGap", collector)


def test_programs_of_one_name_one_that_vanished_and_those_of_a_capture(browse, lab):
    name, vanished, capture = unique("twin"), unique("gone"), lab.folder / "perf.data"
    agent = lab.agent("--device", "edge", "--frequency", "499", "--bpf-counters", name, "--event", "cpu-clock")
    loaders = [Loader(lab) for _ in range(3)]
    for loader, source, seconds in zip(loaders, ("first_source", "second_source"), (0.9, 0.3)):
        loader("make", name, 4000, 1000, source)
        agent.await_reading()
        loader("burn", seconds)
    loaders[2]("make", vanished, 400, 0, "-")
    loaders[2]("burn", 0.1)
    agent.stop()
    loaders[2]("close")
    time.sleep(2.2)
    later = lab.agent("--device", "edge")
    later.stop()
    run("perf", "record", "-ag", "-o", capture, "--", BPF_LAB, "make", name, 4000, 1000, "source", "burn", 0.3, stdin=subprocess.DEVNULL)
    run(AGENT, "replay", capture, "--device", "replayed", "--output", lab.folder / "replayed.pfm")
    run(COLLECTOR, "import", "--data", lab.folder / "data", agent.output, later.output, lab.folder / "replayed.pfm")
    browse("namesakes", lab.collector(), name=name, vanished=vanished)


def test_the_odd_box_leads_to_its_comparison_with_the_rest(browse, lab):
    """From hand-built batches."""
    collector, dice = lab.collector(), random.Random(1)
    send(collector, [box(dice, f"edge-{n}", MIX | {"work_3": 0.3} if n == 7 else MIX) for n in range(20)])
    browse("oddBox", collector)


def test_an_empty_collector_asks_for_a_token_and_then_says_how_to_start(browse, lab):
    (lab.folder / "tokens").write_text("reader-token-0123456789 reader\nbox-token-0123456789 box\n")
    browse("token", lab.collector(flags=("--token-file", lab.folder / "tokens")), reader="reader-token-0123456789", box="box-token-0123456789")


def test_losses_low_coverage_and_branches_show(browse, lab):
    """From hand-built batches, and a hand-built capture."""
    collector = lab.collector()
    send(collector, [interval("lossy", n, {"parse": 100}) for n in (0, 1, 4)])
    send(collector, [counted("shared-pmu", n, running=0.25 if n > 2 else 1, cgroups=["/<i>web"]) for n in range(6)])
    run(AGENT, "replay", branch_capture(lab.folder / "perf.data"), "--collector", collector.url, "--device", "lbr")
    browse("imperfectData", collector)
    browse("everyViewForEveryone", collector, views="branches")


def test_ten_thousand_devices_can_be_searched_and_sorted(browse, lab):
    """From hand-built batches."""
    collector = lab.collector()
    send(collector, copies(interval("old", 0, {"parse": 100}, firmware="4.9"), [f"edge-{n}" for n in range(9000)]))
    send(collector, copies(interval("new", 0, {"parse": 300}, firmware="4.10"), [f"edge-{n}" for n in range(9000, 9999)]))
    send(collector, [interval("hottest", 0, {"parse": 900}, firmware="4.10")])
    browse("largeFleet", collector)


def test_the_page_is_held_to_its_own_site_and_its_packages_to_their_checksums(lab):
    connection = wire.connect(lab.collector())
    connection.request("GET", "/")
    policy = connection.getresponse().headers["Content-Security-Policy"]
    connection.close()
    assert "default-src 'none'" in policy and "unsafe" not in policy and "http" not in policy
    packages = json.loads((PAGE / "package-lock.json").read_text())["packages"]
    assert all("resolved" not in package and re.match("sha512-", package["integrity"]) for name, package in packages.items() if name)
