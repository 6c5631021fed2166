"""The web page in Chromium. The steps are in collector/page/tests/scenarios.js; every scenario also fails on a script
error, a breach of the page's policy, or a request to another site. PERFMOTE_SCREENSHOTS names a folder for pictures."""

import json
import re
import shutil
import tempfile
import time

import pytest
import troubles
import wire
from fleets import COMM, DEVICE, SITE, branch_capture, copies, counted, interval, send
from harness import AGENT, COLLECTOR, ROOT, WORKLOADS, Lab, eventually, run
from namespaces import Router
from programs import FILTER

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


@pytest.mark.parametrize("scenario", ["fromFleetToCause", "profile", "compareDevicesAndTimes", "counters", "bpf", "markupAndEmptyStates"])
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
    browse("appliance", lab.collector())


def test_an_order_from_the_page_leads_to_its_waits(browse, lab):
    collector = lab.collector()
    lab.agent("--collector", collector.url, "--device", "edge", "--interval", "2s", "--allow-orders")
    troubles.start(lab, "lock", 60)
    eventually(lambda: collector.rows("timeline", "--step", "1s")[1:])
    browse("closerLook", collector, daemon=troubles.NAME)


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
