"""The shipped binaries, and the steps that make them."""

import json
import os
import platform
import re
import shutil

import pytest
from harness import CACHE, ROOT, run

ARCHIVES = CACHE / "archives"


@pytest.mark.parametrize("arch, machine", [("x86_64", "X86-64"), ("aarch64", "AArch64")])
def test_the_agent_is_static_stripped_and_under_1_mib(arch, machine):
    agent = ROOT / "build" / arch / "perfmote"
    headers = run("readelf", "-hlSW", agent).stdout
    assert machine in headers and not re.search(r"INTERP|DYNAMIC|\.symtab", headers)
    assert agent.stat().st_size <= 1 << 20
    symbols = run("readelf", "-sW", f"{agent}.debug").stdout
    for function in "bpf_prog_get_next_id", "elf_begin", "mbedtls_ssl_read", "protobuf_c_message_pack_to_buffer", "__init_tls":
        assert re.search(rf"FUNC .* {function}\n", symbols)
    assert not re.search(r"__libc_malloc_impl|__simple_malloc|_int_malloc", symbols), "an allocator outside the budget"
    emulator = [] if arch == platform.machine() else [f"qemu-{arch}"]
    assert json.loads(run(*emulator, agent, "plan", "--json").stdout)["memory_split"]["code"] < 10**6


def test_a_folder_of_archives_stands_in_for_the_download_and_is_checked(lab):
    offered = shutil.copytree(ARCHIVES, lab.folder / "offered")
    environment = {**os.environ, "SOURCE_ARCHIVES": str(offered)}
    assert "downloading" not in run(ROOT / "cross/fetch.sh", lab.folder / "first", env=environment).stdout
    assert sorted(path.name for path in (lab.folder / "first").iterdir()) == sorted(
        line.split("/")[-1] for line in (ROOT / "cross/sources.txt").read_text().splitlines() if line[0] != "#")
    next(offered.glob("musl*")).write_text("something else")
    assert "checksum" in run(ROOT / "cross/fetch.sh", lab.folder / "second", env=environment, status=1).stderr


def test_on_another_distribution_what_is_missing_is_named(lab):
    (lab.folder / "os-release").write_text("ID=fedora\n")
    tools = lab.folder / "bin"
    tools.mkdir()
    for tool in "bash", "grep", "uname", "dirname", "gcc":
        (tools / tool).symlink_to(shutil.which(tool))
    environment = {"PATH": str(tools), "OS_RELEASE": str(lab.folder / "os-release")}
    message = run(ROOT / "scripts/deps.sh", "build", env=environment, status=1).stderr
    assert re.search(r"protoc-c +\(on Debian: protobuf-c-compiler\)", message) and "sqlite3" not in message
