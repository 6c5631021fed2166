"""Boots the shipped agent in QEMU, runs a shell script beside it, and reads what it sent to the collector."""

import lzma
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from unittest import SkipTest

from harness import CACHE, ROOT, Collector, Source, run

HERE = Path(__file__).resolve().parent
BOARDS = CACHE / "boards"
ARM64_KERNELS = ("aarch64-5.10", "aarch64-6.1", "aarch64-6.12")
X86_KERNEL = "x86_64-6.1"
ARMV7_KERNEL = "armv7-6.1"
# An appliance's kernel: small, with everything built in. Debian has none so old, so it is given to the tests.
OLD_KERNEL = "aarch64-4.14"
GIVEN_KERNELS = Path(os.environ.get("PERFMOTE_KERNELS", ROOT.parent / "shared/kernels"))
# The one address that a guest can reach. QEMU hands each connection to a netcat on the host.
GUEST_COLLECTOR = "10.0.2.100:7650"


@dataclass(frozen=True)
class Link:
    target: str


Files = dict[str, str | bytes | Path | Link]  # by path in the guest


@dataclass(frozen=True)
class Machine:
    emulator: str
    cpu: str
    model: str
    console: str
    network_card: str
    disk: str
    bus_module: str
    accelerator: str


MACHINES = {
    "aarch64": Machine("aarch64", "cortex-a53", "virt", "ttyAMA0", "virtio-net-device", "virtio-blk-device", "virtio_mmio", "tcg"),
    "armv7": Machine("arm", "cortex-a7", "virt,highmem=off", "ttyAMA0", "virtio-net-device", "virtio-blk-device", "virtio_mmio", "tcg"),
    # x86 patches its code through a passing breakpoint. With a thread for each CPU, QEMU 7.2 can keep its translation
    # of that breakpoint, and the guest traps on it for ever.
    "x86_64": Machine("x86_64", "max", "q35", "ttyS0", "virtio-net-pci,romfile=", "virtio-blk-pci", "virtio_pci", "tcg,thread=single"),
}


@dataclass(frozen=True)
class Board:
    kernel: str = "aarch64-6.1"
    cpus: int = 2
    memory_mb: int = 256
    pmu: bool = True  # x86-64 has none
    icount: bool = False  # time follows instructions, and the PMU counts them
    leaps: bool = False  # with icount, idle time passes at once
    instruction_ns: int = 2  # with icount; a power of two
    cmdline: str = ""
    modules: tuple[str, ...] = ()  # loaded at boot, after those that they need
    files: Files = field(default_factory=dict)
    squashfs: bool = False  # the files are on flash, under overlayfs, and not in the initramfs
    qemu_flags: tuple[str, ...] = ()

    @property
    def arch(self) -> str:
        return self.kernel.split("-")[0]

    @property
    def machine(self) -> Machine:
        return MACHINES[self.arch]


class Device(Source):
    """What the agents with one device name sent, and what they logged."""

    def __init__(self, collector: Collector, name: str, console: str):
        super().__init__(*collector.flags, "--device", name)
        self.name = name
        self.log = "".join(re.findall(rf"@log {re.escape(name)} (.*\n)", console))

    def limitations(self) -> set[str]:
        (device,) = self.rows("devices")
        return set(device["limitations"])


class Boot(Device):
    """A script that has ended. boot[NAME] is the device that followed `name_run NAME`."""

    def __init__(self, collector: Collector, name: str, console: str):
        super().__init__(collector, name, console)
        ended = re.search(r"@begin\n(.*)@end (\d+)\n", console, re.DOTALL)
        assert ended, f"the board stopped before its script ended:\n{console}"
        assert "seccomp refused" not in console, console
        self.collector = collector
        self.console = console
        self.output = re.sub(r"@log .*\n", "", ended[1])
        self.status = int(ended[2])

    def __getitem__(self, run_name: str) -> Device:
        return Device(self.collector, f"{self.name}-{run_name}", self.console)

    def steps(self) -> dict[str, str]:
        """What the script printed after each line `@step NAME`."""
        return dict(re.findall(r"(?s)@step (\S+)\n(.*?)(?=@step|\Z)", self.output))


def given_file(name: str) -> Path:
    """Without it, the test that asked is skipped."""
    path = GIVEN_KERNELS / name
    if not path.is_file():
        raise SkipTest(f"{name} is not in {GIVEN_KERNELS}; PERFMOTE_KERNELS names another folder")
    return path


def kernel_config(kernel: str) -> list[str]:
    path = given_file(f"{kernel}.config") if kernel == OLD_KERNEL else BOARDS / kernel / "config"
    return path.read_text().splitlines()


def kernel_image(kernel: str, scratch: Path) -> Path:
    if kernel != OLD_KERNEL:
        return BOARDS / kernel / "vmlinuz"
    image = scratch / "vmlinuz"
    image.write_bytes(lzma.decompress(given_file(f"{kernel}.Image.xz").read_bytes()))
    return image


def add_module(found: dict[str, bytes], kernel: str, name: str) -> None:
    """Adds what it depends on first. A module that is built in adds nothing."""
    name = name.replace("-", "_")
    path = next((BOARDS / kernel / "modules").glob(name.replace("_", "[-_]") + ".ko*"), None)
    if not path:
        assert f"CONFIG_{name.upper()}=y" in kernel_config(kernel), f"{kernel} has no module {name}"
    elif name not in found:
        image = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        for needed in re.findall(r"[^,]+", re.search(rb"\0depends=([^\0]*)", image)[1].decode()):
            add_module(found, kernel, needed)
        found[name] = image


def module_files(board: Board, *names: str) -> Files:
    modules: dict[str, bytes] = {}
    for module in (board.machine.bus_module, *names):
        add_module(modules, board.kernel, module)
    return {
        "/modules/order": "".join(f"{module}\n" for module in modules),
        **{f"/modules/{module}.ko": image for module, image in modules.items()},
    }


def guest_files(board: Board, name: str, script: str) -> Files:
    built = ROOT / "build" / board.arch
    workloads = [built / "workloads" / source.stem for source in (ROOT / "tests/workloads").glob("*.c")]
    programs = [BOARDS / f"busybox-{board.arch}/busybox", built / "perfmote", built / "bpf_lab", *workloads]
    return {
        "/init": HERE / "init.sh",
        "/helpers.sh": f"BOARD={shlex.quote(name)} COLLECTOR=http://{GUEST_COLLECTOR}\n" + (HERE / "helpers.sh").read_text(),
        "/script": script,
        **module_files(board, "virtio_net", *board.modules),
        **{f"/bin/{program.name}": program for program in programs},
        **board.files,
    }


def write_tree(root: Path, files: Files) -> None:
    for folder in "dev", "proc", "sys", "tmp", "mnt", "var/lib":
        (root / folder).mkdir(parents=True)
    for path, content in files.items():
        target = root / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            target.symlink_to(content.target)
            continue
        if isinstance(content, Path):
            shutil.copyfile(content, target)
        else:
            target.write_bytes(content.encode() if isinstance(content, str) else content)
        target.chmod(0o755)


def write_initramfs(archive: Path, files: Files) -> None:
    root = archive.with_suffix(".root")
    write_tree(root, files)
    listing = "\n".join(sorted(str(path.relative_to(root)) for path in root.rglob("*")))
    run("cpio", "--create", "--format=newc", "--owner=0:0", "-O", archive, input=listing, cwd=root)


def write_squashfs(image: Path, files: Files) -> None:
    root = image.with_suffix(".root")
    write_tree(root, files)
    # A block is unpacked without preemption, and a large one of xz would hold up a slow emulated CPU for long.
    run("mksquashfs", root, image, "-b", "32K", "-all-root", "-no-xattrs", "-processors", 1)


def write_media(board: Board, initramfs: Path, files: Files) -> list[str]:
    """Returns QEMU's flags for the flash, if the board has any."""
    if not board.squashfs:
        write_initramfs(initramfs, files)
        return []
    flash = initramfs.with_name("flash.squashfs")
    write_squashfs(flash, files)
    write_initramfs(initramfs, {"/init": HERE / "mount_root.sh", "/bin/busybox": BOARDS / f"busybox-{board.arch}/busybox",
                                **module_files(board, "virtio_blk", "squashfs", "overlay")})
    # With its usual queues, the driver would take a sixth of what a small board has.
    return ["-drive", f"id=flash,if=none,format=raw,readonly=on,file={flash}", "-device", f"{board.machine.disk},drive=flash,num-queues=1,queue-size=16"]


def qemu_command(board: Board, initramfs: Path, port: int) -> list[str]:
    netcat = f"{shlex.quote(str(BOARDS / f'busybox-{platform.machine()}/busybox'))} nc 127.0.0.1 {port}"
    cpu = board.machine.cpu + (f",pmu={'on' if board.pmu else 'off'}" if board.arch == "aarch64" else "")
    icount = ["-icount", f"shift={board.instruction_ns.bit_length() - 1}{',sleep=off' * board.leaps}"] if board.icount else []
    return [
        f"qemu-system-{board.machine.emulator}", "-M", board.machine.model, "-cpu", cpu, "-accel", board.machine.accelerator,
        "-smp", str(board.cpus), "-m", str(board.memory_mb), *icount,
        "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
        "-kernel", str(kernel_image(board.kernel, initramfs.parent)), "-initrd", str(initramfs),
        "-append", f"console={board.machine.console} quiet panic=-1 cryptomgr.notests {board.cmdline}",
        "-netdev", f"user,id=net,restrict=on,ipv6=off,guestfwd=tcp:{GUEST_COLLECTOR}-cmd:{netcat}",
        "-device", f"{board.machine.network_card},netdev=net", *board.qemu_flags,
    ]


def armv7_pmu_flags(board: Board, command: list[str], folder: Path) -> list[str]:
    """QEMU emulates this core's PMU, and leaves it out of its device tree."""
    if board.arch != "armv7" or not board.pmu:
        return []
    run(*command, "-M", f"dumpdtb={folder}/own.dtb")
    node = f'/ {{ pmu {{ compatible = "arm,{board.machine.cpu}-pmu"; interrupts = <1 7 {(1 << board.cpus) - 1 << 8 | 4}>; }}; }};'
    run("dtc", "-q", "-O", "dtb", "-o", folder / "pmu.dtb", input=run("dtc", "-q", "-I", "dtb", folder / "own.dtb").stdout + node)
    return ["-dtb", str(folder / "pmu.dtb")]


def console_of(command: list[str], timeout_s: float) -> str:
    def as_text(console: bytes | None) -> str:
        return (console or b"").decode(errors="replace").replace("\r", "")

    try:
        return as_text(subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                      stderr=subprocess.STDOUT, timeout=timeout_s).stdout)
    except subprocess.TimeoutExpired as expired:
        raise AssertionError(f"the board still ran after {timeout_s} s:\n{as_text(expired.stdout)}") from None


class Rack:
    """Boards that share a collector, so that each kernel sends its symbols only once."""

    def __init__(self, collector: Collector):
        self.collector = collector
        self.boots = 0

    def boot(self, script: str, status: int | None = 0, timeout_s: float = 180, **options: object) -> Boot:
        """Runs the script under `sh -e` on Board(**options). A status of None accepts any."""
        board = Board(**options)
        self.boots += 1
        name = f"board{self.boots}"
        with tempfile.TemporaryDirectory(prefix="perfmote-board-") as folder:
            initramfs = Path(folder) / "initramfs.cpio"
            flash = write_media(board, initramfs, guest_files(board, name, script))
            command = qemu_command(board, initramfs, self.collector.port) + flash
            command += armv7_pmu_flags(board, command, Path(folder))
            boot = Boot(self.collector, name, console_of(command, timeout_s))
        assert status in (None, boot.status), f"the script ended with status {boot.status}:\n{boot.console}"
        return boot
