"""What the store's tests put in a store, and how they compare two."""

import functools
import json
import subprocess
import time
from datetime import datetime, timezone

import wire
from harness import COLLECTOR, ROOT, Source, run
from made_batches import NOON

FLEET = ROOT / "build/bench/fleet"
SECOND = 10**9
DAY = 86400
NOW = int(time.time())


def stamp(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()


def clock(seconds, span=10):
    return f'clock {{ boot_id: "bbbbbbbbbbbbbbbb" uptime_ns: 40000000000 wall_ns: {seconds * SECOND} span_ns: {span * SECOND} }}'


@functools.cache
def rich(sequence, seconds=None, span=10, count=3, label="a", **header):
    """Five samples and one that was dropped, with counter reads, a branch, and readings that ran and that did not."""
    seconds = NOON // SECOND + 10 * sequence if seconds is None else seconds
    total = 5 * (sequence + 1)
    return wire.compose(
        clock(seconds, span) + f"""device {{ labels {{ key: "site" value: "{label}" }} }}
        health {{ samples_seen: {total + sequence + 1} samples_dropped {{ reason: "kernel_ring_full" count: {sequence + 1} }}
                 cpu_ns: {1000 * (sequence + 1)} }}
        profile {{ event: "cycles" modules {{ kind: USER name: "app" build_id: "id" offer: DYNSYM }} tasks {{ comm: "app" cgroup: "/" }}
          stack_shared: [0, 1] stack_fresh: [2, 1] frame_module: [0, 0, 0] frame_offset_delta: [33, 0, {64 + sequence % 3}]
          row_user_stack_delta: [1, 1] row_kernel_stack: [0, 0] row_task: [0, 0] row_cpu: [0, 1] row_samples: [3, 2]
          row_weight: [300, {200 + sequence}] read_events: ["cycles", "instructions"] row_reads: [10, 20, 30, {sequence}]
          metric {{ name: "ipc" formula: "$1 / $0" operands: [0, 1] }}
          branch_is_run: 0 branch_task: 0 branch_cpu: 0 branch_from_module: 0 branch_from_delta: 40 branch_to_module: 0
          branch_to_delta: -8 branch_count: {count} branch_unjudged: 0 branch_mispredicted: 1 branch_untimed: 0 branch_cycles: 9
          branch_events: "misses" branch_counters: 2 branch_saturated: 1 }}
        counter_interval: {sequence} counter_groups {{ pmu: "cpu" events {{ name: "faults" }} }}
        readings {{ cpu: 0 enabled_ns: 100 running_ns: 100 values: {7 + sequence} }}
        readings {{ cpu: 0 scope: CGROUP subject: "/a" enabled_ns: 100 running_ns: {100 * (sequence % 2)} values: {4 * (sequence % 2)} }}""",
        sequence=sequence, items=5, items_total=total, **header)


def table(build_id, seconds, sequence=0, flags=wire.TABLE_END):
    text = f'symbols {{ build_id: "{build_id}" source: DYNSYM offset_delta: 32 size: 16 names: "named\\0" }}'
    return wire.compose(clock(seconds) + text, kind=wire.SYMBOLS, flags=flags, sequence=sequence, items=1, items_total=sequence + 1)


def load_event(sequence, seconds, table_id="prog"):
    text = f'device {{}} events {{ kind: BPF_LOAD bpf {{ id: {sequence + 1} name: "filter" table: "{table_id}" }} }}'
    return wire.compose(clock(seconds) + text, kind=wire.EVENTS, sequence=sequence, items=1, items_total=sequence + 1)


class Store(Source):
    def put(self, *batches):
        return run(COLLECTOR, "import", *self.flags, "-", input=b"".join(map(bytes, batches)), text=False).stdout.decode()

    def compact(self, *flags):
        return run(COLLECTOR, "compact", *self.flags, *flags)

    def fill(self, recording, devices, batches, end=NOON // SECOND, first_device=0):
        """From the load generator. Returns what that says it sent."""
        command = [str(part) for part in (FLEET, recording, "-", first_device, devices, batches, end)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as fleet:
            run(COLLECTOR, "import", *self.flags, "-", stdin=fleet.stdout)
            return json.loads(fleet.stderr.read())


def answers(source, *filters, kinds=("profile", "health", "branches", "events", "devices")):
    """In a form that does not depend on the order in which a store met things."""
    found = {kind: sorted(source.rows(kind, *filters, *["--idle"] * (kind == "profile")), key=json.dumps) for kind in kinds}
    for row in found.get("health", []):
        row["runs_open"] = row.pop("runs_live") + row.pop("runs_unclean")
    return found
