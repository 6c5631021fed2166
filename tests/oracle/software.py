"""What the boxes run: a few builds, the stacks through them, and the truth about each stack."""

from typing import NamedTuple

FUNCTION_BYTES = 0x100
PROGRAM, PROGRAM_TAG = "drop_unwanted_packets", "0123456789abcdef"
PROGRAM_SYMBOL = f"bpf_prog_{PROGRAM_TAG}_{PROGRAM}"
PROGRAM_FILE = "filter.bpf.c"
PROGRAM_LINES = {10: "if (packet->length > 1500)", 11: "return XDP_DROP;", 14: "return XDP_PASS;"}
LINE_BYTES = 0x20


class Build(NamedTuple):
    module: str
    kind: str  # user, kernel or bpf
    build_id: bytes
    functions: tuple

    def offset(self, function, within):
        return within if self.kind == "bpf" else FUNCTION_BYTES * (1 + self.functions.index(function)) + within


KERNEL = Build("kernel", "kernel", b"kernel-build-id-0001", (
    "entry_SYSCALL_64", "ksys_read", "copy_to_user", "cpu_startup_entry", "do_idle", "default_idle", "asm_common_interrupt",
    "handle_irq_event", "__do_softirq", "net_rx_action", "bpf_map_lookup_elem"))
LIBRARY = Build("libc.so", "user", b"library-build-id-001", ("memcpy", "read"))
CLOSED = Build("vendor.so", "user", b"nobody-has-its-names", ("secret",))
FILTER = Build("[bpf]", "bpf", b"filter-table-id1", (PROGRAM_SYMBOL,))
ROUTER_FUNCTIONS = "main", "route", "lookup", "parse", "checksum"


def router(number):
    """Each run has a build of its own, in which the functions lie elsewhere."""
    turn = number % len(ROUTER_FUNCTIONS)
    return Build("routerd", "user", b"routerd-build-%06d" % number, ROUTER_FUNCTIONS[turn:] + ROUTER_FUNCTIONS[:turn])


class Frame(NamedTuple):
    build: Build
    function: str
    offset: int


class Activity(NamedTuple):
    """One thread in one stack."""

    comm: str
    cgroup: str
    frames: tuple  # from the root
    context: str
    idle: bool
    interrupted: int  # how many frames from the root belong to what an interrupt broke into


IDLE_LOOP = "cpu_startup_entry do_idle default_idle"
RECEIVING = "asm_common_interrupt __do_softirq net_rx_action"
# The thread, its cgroup, its context, and its stack. A name may have the offset within its function.
ACTIVITIES = (
    ("swapper", "/", "task", IDLE_LOOP),
    ("routerd", "/system.slice/routerd.service", "task", "main route lookup"),
    ("routerd", "/system.slice/routerd.service", "task", "main route lookup+40"),
    ("routerd", "/system.slice/routerd.service", "task", "main route"),
    ("routerd", "/system.slice/routerd.service", "task", "main parse parse parse memcpy"),
    ("worker", "/system.slice/routerd.service/pool", "task", "main route checksum"),
    ("worker", "/system.slice/routerd.service/pool", "task", "main read entry_SYSCALL_64 ksys_read copy_to_user"),
    ("worker", "/system.slice2", "task", "main secret"),
    ("sh", "/user.slice", "task", "secret memcpy"),
    ("routerd", "/system.slice/routerd.service", "irq", "main route asm_common_interrupt handle_irq_event"),
    ("swapper", "/", "softirq", f"{IDLE_LOOP} {RECEIVING} {PROGRAM_SYMBOL}"),
    ("swapper", "/", "softirq", f"{IDLE_LOOP} {RECEIVING} {PROGRAM_SYMBOL}+40 bpf_map_lookup_elem"),
    ("worker", "/system.slice/routerd.service/pool", "softirq", f"main parse {RECEIVING} {PROGRAM_SYMBOL}+72"),
)
COMMS = sorted({comm for comm, *_ in ACTIVITIES})
CGROUPS = sorted({cgroup for _, cgroup, *_ in ACTIVITIES})


def frame(app, word):
    function, _, within = word.partition("+")
    (build,) = (build for build in (app, KERNEL, LIBRARY, CLOSED, FILTER) if function in build.functions)
    return Frame(build, function, build.offset(function, int(within or 8)))


def activities(app):
    """Those of a box whose routerd is that build. The first is the idle loop."""
    found = []
    for comm, cgroup, context, stack in ACTIVITIES:
        words = stack.split()
        interrupted = words.index("asm_common_interrupt") if context != "task" else 0
        found.append(Activity(comm, cgroup, tuple(frame(app, word) for word in words), context, stack == IDLE_LOOP, interrupted))
    return found


def branch_sites(app):
    """Each is whether it is a straight run, where it starts, and where it ends."""
    pairs = (False, "route+16", "lookup+0"), (False, "parse+48", "memcpy+0"), (False, "secret+16", "secret+4"), (True, "lookup+0", "lookup+32")
    return [(is_run, frame(app, start), frame(app, end)) for is_run, start, end in pairs]
