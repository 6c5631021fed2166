"""Fleets to query: two boxes that the real agent has profiled, and boxes whose batches are built by hand."""

import shutil
import uuid
from dataclasses import replace

import perf_data
import wire
from harness import COLLECTOR, WORKLOADS, eventually, run
from made_batches import NOON
from programs import FILTER, Loader, events

COMM = "<img src=x>\"'&"
DEVICE = "<b>edge-2</b>"
SITE = "\"><script>document.title='owned'</script>\\"
SECOND = 10**9


def two_firmwares(lab):
    """A process with markup for a name reads random bytes on firmware 4.1, and spins in heavy() on 4.2."""
    program = lab.folder / COMM
    flags = "--frequency", "499", "--interval", "300ms", "--event", "context-switches,cpu-clock"

    shutil.copy(shutil.which("dd"), program)
    old = lab.agent(*flags, "--device", "edge-1", "--label", "firmware=4.1", "--also-sample", "page-faults")
    run(program, "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=800")
    old.stop()

    program.unlink()
    shutil.copy(WORKLOADS / "split", program)
    new = lab.agent(*flags, "--device", DEVICE, "--label", "firmware=4.2", "--label", f"site={SITE}", "--bpf-code", "--bpf-counters", FILTER)
    loader = Loader(lab)
    loaded = loader("load", FILTER)
    eventually(lambda: new.output.stat().st_size and events(new, "load", id=loaded))
    loader("burn", 0.8)
    loader("close")
    run(WORKLOADS / "datagrams", "127.0.0.1", 3, 0)  # nothing listens, so they are dropped
    run(program, 1.2)
    eventually(lambda: events(new, "unload", id=loaded), 120)
    new.stop()
    run(COLLECTOR, "import", "--data", lab.folder / "firmwares", old.output, new.output)
    return lab.collector("firmwares")


def header(device, sequence, **fields):
    return {"device": device.encode(), "run": uuid.uuid5(uuid.NAMESPACE_DNS, device).bytes, "sequence": sequence, **fields}


def opening(sequence, start_ns, labels):
    pairs = "".join(f'labels {{ key: "{key}" value: "{value}" }}' for key, value in labels.items())
    return f"""clock {{ boot_id: "bbbbbbbbbbbbbbbb" uptime_ns: {(sequence + 10) * 10 * SECOND}
        wall_ns: {start_ns + (sequence + 1) * 10 * SECOND} span_ns: {10 * SECOND} }} device {{ {pairs} }}"""


def interval(device, sequence, samples, period=10**7, event="cpu-clock", start_ns=NOON, **labels):
    """The n-th ten seconds of a box. `samples` has a count for each function, all called by main."""
    count = sum(samples.values())
    total = count * (sequence + 1)
    modules = "".join(f'modules {{ name: "{name}" }}' for name in ("main", *samples))
    stacks = "".join(f"stack_shared: 0 stack_fresh: 2 frame_module: [0, {i + 1}] frame_offset_delta: [0, 0] "
                     f"row_user_stack_delta: 1 row_kernel_stack: 0 row_task: 0 row_cpu: 0 row_samples: {own} "
                     for i, own in enumerate(samples.values()))
    return wire.compose(opening(sequence, start_ns, labels) + f"""health {{ samples_seen: {total} }}
        profile {{ event: "{event}" period: {period} {modules} tasks {{ comm: "app" cgroup: "/" }} {stacks} }}""",
                        **header(device, sequence, items=count, items_total=total))


def counted(device, sequence, running=1.0, cgroups=(), start_ns=NOON, **labels):
    """Ten seconds of 1,000 cycles and 2,000 instructions a second, of which that share was on the PMU."""
    reading = f"enabled_ns: {10 * SECOND} running_ns: {int(10 * SECOND * running)} values: [{int(1e4 * running)}, {int(2e4 * running)}]"
    readings = "".join(f'readings {{ scope: CGROUP subject: "{path}" {reading} }}' for path in cgroups)
    return wire.compose(opening(sequence, start_ns, labels) + f"""health {{}} counter_interval: {sequence}
        counter_groups {{ pmu: "cpu" events {{ name: "cycles" }} events {{ name: "instructions" }}
            metrics {{ name: "ipc" formula: "$0/$1" operands: [1, 0] }} }} readings {{ {reading} }} {readings}""",
                        **header(device, sequence))


def copies(batch, names):
    return [replace(batch, **header(name, batch.sequence)) for name in names]


def send(collector, batches):
    for first in range(0, len(batches), 500):
        status, answer = wire.post(collector, *batches[first : first + 500])
        assert status == 200, answer


def branch_capture(path):
    """Three samples of one branch in /bin/app, mispredicted once."""
    event = perf_data.Event(sample_type=perf_data.USUAL | perf_data.BRANCH_STACK)
    samples = [event.sample(0x400020, time=n + 1, branches=[perf_data.Branch(0x400010, 0x400020, perf_data.PREDICTED if n else perf_data.MISPREDICTED)]) for n in range(3)]
    perf_data.Capture([event], [event.comm(10, "app"), event.mmap(10, 0x400000, 0x1000, "/bin/app"), *samples]).write(path)
    return path
