"""The collector's figures, with SQLite. The fleet is played from a recording of a machine that is 25% busy.

STORE_BENCH_BUSY=100 sets that percentage, STORE_BENCH_DEVICES=10 makes the fleet small, and STORE_BENCH_CLICKHOUSE=1
also measures Debian's ClickHouse. The targets are for the default fleet, and are judged on no other.
"""

import json
import os
import re
import sqlite3
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import wire
from clickhouse import Cluster
from figures import MIB, show, spread
from harness import COLLECTOR, Collector, Lab, run
from loads import QUICK_BUILD, compiling
from meter import cpu_ns
from stored import DAY, FLEET, NOW, Store, stamp

DEVICES = int(os.environ.get("STORE_BENCH_DEVICES") or 100)
BUSY_SHARE = int(os.environ.get("STORE_BENCH_BUSY") or 25) / 100
OTHER_FLEET = "" if (DEVICES, BUSY_SHARE) == (100, 0.25) else "it is for 100 devices that are 25% busy"
BATCHES_A_DAY = DAY // 10
# Neither end of a range is on the edge of a roll-up.
END = NOW // DAY * DAY - DAY + 14 * 3600 + 27 * 60 + 23


def record(lab: Lab) -> Path:
    """The load runs for a share of the time, so that a faster machine does not give the store lighter batches."""
    agent = lab.agent("--unwind", "fp", "--duration", "30s")
    for _ in range(3):
        with compiling(lab, QUICK_BUILD):
            time.sleep(10 * BUSY_SHARE)
        time.sleep(10 * (1 - BUSY_SHARE))
    assert agent.process.wait() == 0, agent.log
    return agent.output


def play(collector: Collector, recording: Path, devices: int, batches: int, *seconds: int) -> dict:
    return json.loads(run(FLEET, recording, collector.port, 0, devices, batches, END, *seconds).stderr)


def ingest(lab: Lab, recording: Path) -> None:
    collector = lab.collector("ingest")
    sent = play(collector, recording, 200 * DEVICES, 1000, 15)
    count = sent["batches"]
    rate = count / sent["seconds"]
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{collector.process.pid}/status").read_text())[1]) << 10
    show("A batch of the played fleet", f"{sent['bytes'] // count} bytes", f"{sent['samples'] // count} samples in {sent['rows'] // count} rows")
    show(f"Durable ingest, {min(200 * DEVICES, count):,} devices", f"{rate:.0f} batches/s", f"{cpu_ns([collector.process.pid]) / count / 1000:.0f} us of CPU each", "2,000", rate >= 2000, OTHER_FLEET)
    show("The collector's peak RSS", f"{peak / MIB:.0f} MiB", "", "256", peak < 256 * MIB, OTHER_FLEET)
    collector.stop()


def milliseconds(collector: Collector, query: str, times: int) -> list[float]:
    """The first answer loads the symbol tables, and is not timed."""
    found = []
    for _ in range(times + 1):
        began = time.monotonic()
        status, body = wire.request(collector, "GET", f"/api/v1/profile?format=flame&{query}".replace("+", "%2B"))
        assert status == 200 and body, body
        found.append(1000 * (time.monotonic() - began))
    return found[1:]


def fill(lab: Lab, store: Store, recording: Path, first: int, count: int) -> tuple[int, float]:
    """Rolls up beside the import, as a server does. Returns the bytes sent, and the CPU seconds of rolling up."""
    rolling = 0.0
    with ThreadPoolExecutor(1) as pool:
        jobs = [pool.submit(store.fill, recording, 1, BATCHES_A_DAY, END, device) for device in range(first, first + count)]
        while True:
            done = all(job.done() for job in jobs)
            process = lab.start(COLLECTOR, "compact", *store.flags, *(() if done else ("--settle", "2s")))
            _, process.returncode, usage = os.wait4(process.pid, 0)
            assert process.returncode == 0
            rolling += usage.ru_utime + usage.ru_stime
            if done:
                return sum(job.result()["bytes"] for job in jobs), rolling
            time.sleep(0.5)


def queries(lab: Lab, recording: Path) -> None:
    store = Store("--data", lab.folder / "fleet")
    tables = [batch for batch in wire.split(recording.read_bytes()) if batch.kind == wire.SYMBOLS]
    store.put(*tables)

    def size() -> int:
        return (lab.folder / "fleet/perfmote.db").stat().st_size

    empty = size()
    hour = f"device=box-0&from={stamp(END - 7200)}&to={stamp(END - 3600)}"
    day = f"from={stamp(END - DAY + 600)}&to={stamp(END - 30)}"
    few = max(DEVICES // 10, 1)
    sent, rolling = fill(lab, store, recording, 0, few)
    collector = lab.collector("fleet")
    small = milliseconds(collector, hour, 21), milliseconds(collector, f"device=box-0&{day}", 21)
    collector.stop()
    more, rolling_more = fill(lab, store, recording, few, DEVICES - few)
    collector = lab.collector("fleet")
    large = milliseconds(collector, hour, 21), milliseconds(collector, f"device=box-0&{day}", 21)
    whole = milliseconds(collector, day, 5)
    collector.stop()
    show("Rolling up, all levels", f"{(rolling + rolling_more) / DEVICES / BATCHES_A_DAY * 1e6:.0f} us of CPU a batch")
    show("A flame graph, a device's hour (ms)", spread(large[0], 1), "", "100", statistics.median(large[0]) < 100, OTHER_FLEET)
    show(f"A flame graph, {DEVICES} devices' day (ms)", spread(whole, 0), "", "1,000", statistics.median(whole) < 1000, "" if DEVICES == 100 else OTHER_FLEET)
    for name, before, after in zip(("hour", "day"), small, large):
        ratio = statistics.median(after) / statistics.median(before)
        show(f"{DEVICES / few:.3g} times the data, a device's {name}", f"{ratio:.2f} times as long", f"{spread(before, 1)} ms before", "1.5", ratio <= 1.5, OTHER_FLEET)
    show("Disk, a device-day with its detail", f"{(size() - empty) / DEVICES / MIB:.1f} MiB", f"as sent: {(sent + more) / DEVICES / MIB:.1f} MiB")
    assert lab.start(COLLECTOR, "compact", *store.flags, "--keep-detail", "0").wait() == 0  # it takes over 5 minutes
    with sqlite3.connect(lab.folder / "fleet/perfmote.db") as database:
        (free,) = database.execute("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size").fetchone()
    show("Disk, a device-day rolled up", f"{(size() - free - empty) / DEVICES / MIB:.2f} MiB")


def on_clickhouse(lab: Lab, recording: Path) -> None:
    cluster = Cluster(lab)
    flags = cluster.new_store()
    collector = lab.collector("cluster", flags=(*flags, "--device-rate", "off", "--settle", "1d"))
    servers = [server.pid for server in cluster.servers]

    def spent(pids: list[int]) -> float:
        """With that of threads which have ended."""
        fields = [Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split() for pid in pids]
        return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")

    idle = spent(servers)
    sent = play(collector, recording, DEVICES, 3 * 360)
    count = sent["batches"]
    show("ClickHouse: ingest, two shards", f"{count / sent['seconds']:.0f} batches/s", f"{sent['rows'] // count} rows, {sent['bytes'] // count} bytes each")
    show("ClickHouse: CPU a batch", f"{(spent(servers) - idle) / count * 1e6:.0f} us", f"collector: {spent([collector.process.pid]) / count * 1e6:.0f} us")

    def disk_bytes() -> int:
        return sum(int(cluster.sql("SELECT sum(bytes_on_disk) FROM system.parts WHERE active", number)) for number in range(2))

    disk = disk_bytes()
    show("ClickHouse: disk a batch", f"{disk // count} bytes")
    idle = spent(servers)
    whole = milliseconds(collector, "", 2)
    show(f"ClickHouse: {DEVICES} devices' 3 hours (ms)", spread(whole, 0), f"{(spent(servers) - idle) / 3 / count * 1e6:.0f} us of CPU a batch")
    began = time.monotonic()
    Store(*flags).compact()
    show("ClickHouse: rolling up", f"{count / (time.monotonic() - began):.0f} batches/s")
    show("ClickHouse: the same flame graph, rolled up (ms)", spread(milliseconds(collector, "", 2), 0))
    Store(*flags).compact("--keep-detail", "0")
    show("ClickHouse: disk a batch, rolled up", f"{disk_bytes() // count} bytes", f"{disk_bytes() / disk:.1%} of that with the detail", "a tenth",
         disk_bytes() <= disk / 10)


def store(lab: Lab) -> None:
    recording = record(lab)
    ingest(lab, recording)
    queries(lab, recording)
    if os.environ.get("STORE_BENCH_CLICKHOUSE"):
        on_clickhouse(lab, recording)
