"""Installing from the Debian packages and from a clone. tests/dist has the slow part."""

import filecmp
import os
import platform
import re
import shutil
from pathlib import Path

import pytest
from harness import AGENT, CACHE, COLLECTOR, ROOT, WORKLOADS, run
from packages import DEBS, PROGRAMS, assert_the_split_is_named, clone, make

SHIPPED = ROOT / "build/package"
# The machine's own files, seen through an overlay that takes every write, in a mount namespace that ends with the test.
OVERLAY = """
    mount -t tmpfs tmpfs "$1" && cd "$1" && mkdir upper work root
    mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
    for folder in proc sys dev; do mount --rbind /$folder root/$folder; done
    mount -t tmpfs tmpfs root/run
    mkdir -p "root$2" && mount --bind "$2" "root$2"
    echo ready && exec cat
"""


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def profile_with(lab, folder, prefix=()):
    """The main job, with the programs in that folder."""
    collector = lab.collector(program=folder / "perfmote-collector", prefix=prefix)
    flags = ("--user", "perfmote", "--config", "/etc/perfmote.conf", "--cpu-limit", "off") if prefix else ()
    agent = lab.agent("--collector", collector.url, "--frequency", "499", *flags, program=folder / "perfmote", prefix=prefix)
    run(WORKLOADS / "split", 0.5)
    agent.stop()
    assert_the_split_is_named(collector)
    collector.stop()


@pytest.fixture
def inside(lab, tmp_path):
    """What to put before a command, to run it in a throwaway copy of this system."""
    if "overlay" not in Path("/proc/filesystems").read_text() and run("sh", "-c", "modprobe overlay", status=None).returncode:
        pytest.skip("this kernel has no overlayfs, to keep the packages off the machine's own system")
    holder = lab.start("unshare", "--mount", "--propagation", "private", "sh", "-ec", OVERLAY, "sh", tmp_path, lab.folder)
    assert holder.stdout.readline() == b"ready\n"
    return "nsenter", "--mount", "--target", holder.pid, "chroot", tmp_path / "root"


def test_the_packages_install_profile_upgrade_and_purge(lab, inside):
    debs = [shutil.copy(deb, lab.folder) for deb in DEBS]
    dpkg = *inside, "dpkg", "--no-triggers", "--path-include=/*"
    assert "perfmote is not started" in run(*dpkg, "--install", *debs).stdout
    for name in PROGRAMS:
        assert run(*inside, "getent", "passwd", name).stdout.endswith("/nologin\n")
    assert not run(*inside, "find", "/etc/systemd", "-name", "perfmote*").stdout
    unconfigured = run(*inside, "perfmote", "run", "--config", "/etc/perfmote.conf", status=2)
    assert "give --collector" in unconfigured.stderr
    profile_with(lab, Path("/usr/bin"), inside)

    run(*inside, "sh", "-c", "echo 'label = site=north' >>/etc/perfmote.conf")
    run(*dpkg, "--install", debs[0])
    assert "site=north" in run(*inside, "perfmote", "plan", "--config", "/etc/perfmote.conf").stdout
    run(*dpkg, "--purge", *PROGRAMS)
    places = "/etc", "/usr/bin", "/usr/lib/systemd", "/usr/share/doc", "/usr/share/man/man1"
    assert not run(*inside, "find", *places, "-maxdepth", 2, "-name", "perfmote*").stdout


def test_a_clone_installs_profiles_and_gives_the_same_programs(lab):
    """Its path, time, umask and cache differ. The cache is a copy: `make test-dist` builds the sysroots again too."""
    tree = clone(lab.folder)
    (tree / ".cache").mkdir()
    for part in "archives", "npm-*-libraries", f"sysroot-{platform.machine()}-*":
        run("cp", "-a", *CACHE.glob(part), tree / ".cache")
    (lab.folder / "link").symlink_to(tree)
    stage = lab.folder / "a stage"
    places = f"DESTDIR={stage}", "PREFIX=/opt/probe"
    make(tree, "install", *places, umask=0o077, PWD=str(lab.folder / "link"), TZ="Pacific/Chatham")

    top = stage / "opt/probe"
    assert files_in(stage) == {f"opt/probe/{path}" for path in files_in(top)}
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in stage.rglob("*"))
    for name in PROGRAMS:
        assert {f"share/man/man1/{name}.1", f"share/doc/{name}/copyright"} <= files_in(top)
        assert f"ExecStart=/opt/probe/bin/{name} " in (top / f"lib/systemd/system/{name}.service").read_text()
    assert filecmp.cmp(top / "bin/perfmote", AGENT, shallow=False)
    assert filecmp.cmp(tree / "build/perfmote-collector", COLLECTOR, shallow=False)
    profile_with(lab, top / "bin")

    assert "absolute path" in make(tree, "install", "PREFIX=here", status=2)
    make(tree, "uninstall", *places)
    assert not files_in(stage)


def test_a_cached_sysroot_is_not_used_once_the_kernels_headers_have_changed(lab):
    def sysroot(**variables):
        return make(ROOT, "--eval", "where: ; @echo $(HOST_SYSROOT)", "where", f"CACHE={CACHE}", **variables).strip()

    (lab.folder / "linux").mkdir()
    (lab.folder / "linux/version.h").write_text("#define LINUX_VERSION_CODE 1\n")
    assert Path(sysroot(LC_ALL="C.UTF-8"), ".built").exists()
    assert not Path(sysroot(CPATH=str(lab.folder))).exists()


@pytest.mark.parametrize("program", [AGENT, COLLECTOR], ids=PROGRAMS)
def test_the_man_page_says_all_that_help_says(program):
    shown = run("man", "--warnings", "--local-file", SHIPPED / f"{program.name}.1", env={**os.environ, "LC_ALL": "C", "MANWIDTH": "200"})
    assert shown.stderr == ""
    page = " ".join(shown.stdout.split())
    commands = re.findall(r"(?m)^  (\w+) ", run(program, "--help").stdout)
    assert len(commands) > 4
    for command in commands:
        for line in run(program, command, "--help").stdout.splitlines():
            assert " ".join(line.split()).removeprefix("Usage: ").removeprefix("Flags:") in page


def test_each_library_that_is_linked_in_has_its_licence():
    agent = (SHIPPED / "perfmote.licences").read_text()
    sections = dict(re.findall(r"(?ms)^======== ([\w-]+)[^\n]*\n(.*?)(?=^======== |\Z)", agent))
    pinned = set(re.findall(r"(?m)^\w\S*", (ROOT / "cross/sources.txt").read_text()))
    assert set(sections) == pinned - {"cmocka"} | {"libgcc"}
    assert all(re.search(r"(?i)copyright|exception", text) for text in sections.values())
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in sections["libelf"] and "GNU GENERAL PUBLIC LICENSE" in sections["libelf"]

    collector = (SHIPPED / "perfmote-collector.licences").read_text()
    embedded = set(re.findall(rb"/page/lib/([\w-]+)\.js\0", COLLECTOR.read_bytes())) - {b"nothing"}
    assert embedded and all(f"\n======== {name.decode()} " in collector for name in embedded)
    assert "======== libiberty" in collector and (ROOT / "LICENSE").read_text() in collector


@pytest.mark.parametrize("variable, complaint", [
    ("CROSS_COMPILE=/no/such-", "there is no /no/such-gcc. Set CROSS_COMPILE"),
    ("CC=clang --target=mips-linux-gnu", "none of x86-64, little-endian ARM64 and ARMv7-A"),
    ("CFLAGS=-nostdinc", "finds no kernel headers"),
    ("SYSROOT=/no/such", "not the absolute path of a folder"),
    ("LIBC=uclibc", "Use musl, or toolchain"),
    ("PATCHES=docs", "has no file NAME*.patch"),
])
def test_a_toolchain_that_cannot_work_is_refused_with_the_remedy(tmp_path, variable, complaint):
    for part in "Makefile", "make", "cross", "scripts", "docs", "common", "collector":
        (tmp_path / part).symlink_to(ROOT / part)
    assert complaint in make(tmp_path, "agent", variable, status=2)
