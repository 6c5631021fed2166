"""A router as firmware ships: 64 MB, squashfs under overlayfs, BusyBox and dnsmasq on musl, and board/router.conf. It
reports over TLS, with a token, to a collector that has the unstripped files."""

import secrets
from pathlib import Path

from board import ARMV7_KERNEL, GUEST_COLLECTOR, HERE, OLD_KERNEL, Boot, Files, Link, Rack
from certificates import Authority
from forwarders import forwarder_folder
from harness import ROOT, Lab

FIRMWARES = ROOT / "build/firmware"
FIRMWARE = FIRMWARES / "aarch64"
ROUTER_KERNEL = "aarch64-5.10"
ROUTER_KERNELS = ROUTER_KERNEL, OLD_KERNEL, ARMV7_KERNEL
KINDS = "bare", "tables"
APPLETS = "syslogd", "ash", "awk", "sed", "gzip"  # of BusyBox, that router.sh keeps busy
BUDGET_BYTES = 4 << 20
# 62 million instructions a second. The config's 49 Hz then gives many samples for the time that emulation takes.
SLOW_CPU = {"icount": True, "instruction_ns": 16}
# Thumb's rows cost the most to find. At the speed above, a new program's first stacks are cut to save the ring.
SLOW_ARMV7_CPU = SLOW_CPU | {"instruction_ns": 8}
# With icount the CPUs take turns, and QEMU 7.2 can let a busy one starve the other. The agent's priority makes up for
# the idle CPU that it would have had.
ON_ONE_CPU = "taskset -p 1 $$ >/dev/null; AGENT_PREFIX='nice -n -20'"
COLLECTOR_NAME = "collector.example"  # as in router.conf
# Debian's kernel leaves 28 of the 64 MB, far less than a router's own does. The files of tracefs would take 6 more.
WITHOUT_TRACEFS = "initcall_blacklist=tracer_init_tracefs"

LAN_HOSTS = "".join(f"192.168.1.{number} host{number}.lan\n" for number in range(200))
DNSMASQ_CONF = """
listen-address=127.0.0.1
bind-interfaces
no-resolv
server=127.0.0.1#5353
local=/lan/
addn-hosts=/etc/hosts.lan
cache-size=1000
log-queries
"""
# A second dnsmasq stands in for the provider's.
UPSTREAM_CONF = """
listen-address=127.0.0.1
bind-interfaces
port=5353
no-resolv
address=/example/192.0.2.1
local-ttl=300
"""


def files_below(root: Path) -> Files:
    return {f"/{path.relative_to(root)}": Link(str(path.readlink())) if path.is_symlink() else path
            for path in root.rglob("*") if not path.is_dir()}


class Routers(Rack):
    """A rack whose boards are routers."""

    def __init__(self, lab: Lab):
        folder = lab.folder / "router-credentials"
        folder.mkdir()
        authority = Authority(folder)
        box_token, reader_token = secrets.token_hex(24), secrets.token_hex(24)
        (folder / "tokens").write_text(f"{box_token} box\n{reader_token} reader\n")
        (folder / "reader").write_text(reader_token)
        self.credentials: Files = {"/etc/perfmote/ca.pem": authority.cert, "/etc/perfmote/token": box_token}

        symbols = *(FIRMWARE / kind / "symbols" for kind in KINDS), forwarder_folder("aarch64") / "symbols"
        symbols += FIRMWARES / "armv7/bare/symbols", forwarder_folder("armv7") / "symbols"
        flags = [*authority.issue(COLLECTOR_NAME, "127.0.0.1").flags, "--token-file", folder / "tokens"]
        flags += [word for path in symbols if path.exists() for word in ("--symbols", path)]
        super().__init__(lab.collector("routers", flags=flags, query_flags=("--ca", authority.cert, "--token-file", folder / "reader")))

    def firmware(self, kind: str, arch: str) -> Files:
        return {
            **files_below(FIRMWARES / arch / kind / "root"),
            **{f"/bin/{program.name}": program for program in (forwarder_folder(arch) / "root").iterdir()},
            **{f"/bin/{tool}": ROOT / "build" / arch / "router" / tool for tool in ("add_entropy", "dns_load")},
            "/etc/urandom.seed": secrets.token_bytes(64),
            "/router.sh": HERE / "router.sh",
            "/etc/perfmote.conf": ROOT / "board/router.conf",
            **self.credentials,
            "/etc/hosts": f"{GUEST_COLLECTOR.split(':')[0]} {COLLECTOR_NAME}\n",
            "/etc/passwd": "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
            "/etc/group": "root:x:0:\nnogroup:x:65534:\n",
            "/etc/hosts.lan": LAN_HOSTS,
            "/etc/dnsmasq.conf": DNSMASQ_CONF,
            "/etc/upstream.conf": UPSTREAM_CONF,
        }

    def boot(self, script: str, kind: str = "bare", kernel: str = ROUTER_KERNEL, files: Files | None = None, **options: object) -> Boot:
        """As Rack.boot, and the script may also call what router.sh has. The old kernel has neither squashfs nor
        overlayfs, so there the same files are in RAM."""
        options = {"memory_mb": 64, "squashfs": kernel != OLD_KERNEL, "cmdline": f"{WITHOUT_TRACEFS} cma=0", **options}
        if kernel == ARMV7_KERNEL and options.get("icount"):  # with two, that kernel does not boot
            options["cpus"] = 1
        pinning = ON_ONE_CPU if options.get("icount") else ""
        return super().boot(f"{pinning}\n. /router.sh\n{script}", kernel=kernel, files=self.firmware(kind, kernel.split("-")[0]) | (files or {}), **options)
