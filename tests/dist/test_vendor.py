"""`make agent` in the source bundle, with Debian's ARM64 toolchain as the vendor's."""

import re
from pathlib import Path

import pytest
from board import GUEST_COLLECTOR
from harness import run
from packages import DIST, VERSION, assert_the_split_is_named, make

CROSS = "aarch64-linux-gnu-"
PATCH = """\
--- a/libelf/elf_version.c
+++ b/libelf/elf_version.c
@@ -0,0 +1 @@
+void __attribute__((constructor)) greet(void) { extern long write(int, const void *, unsigned long); write(2, "own libelf\\n", 11); }
"""


@pytest.fixture(scope="module")
def build(shared_lab):
    """Without git, Node or any other gcc on the path, and with nothing to download from."""
    run("tar", "-xf", DIST / f"perfmote-{VERSION}-source.tar.gz", "-C", shared_lab.folder)
    tree = shared_lab.folder / f"perfmote-{VERSION}-source"
    tools = shared_lab.folder / "tools"
    tools.mkdir()
    for tool in Path("/usr/bin").iterdir():
        if not re.match(r"(git|node|npm|gcc|cc|x86_64-|apt|curl|python)", tool.name):
            (tools / tool.name).symlink_to(tool)

    def agent(*variables):
        make(tree, "agent", f"CROSS_COMPILE={CROSS}", "SOURCE_ARCHIVES=archives", *variables, PATH=str(tools))
        assert {path.name for path in (tree / "build").iterdir()} == {"generated", "vendor"}
        return tree / "build/vendor/perfmote"

    return agent


def test_a_recipient_links_in_a_libelf_of_their_own(build, rack, tmp_path):
    (tmp_path / "libelf-greeting.patch").write_text(PATCH)
    agent = build(f"PATCHES={tmp_path}", "CFLAGS=-mcpu=cortex-a53")
    address, port = GUEST_COLLECTOR.split(":")
    boot = rack.boot(f"COLLECTOR=http://collector:{port}; start_agent --frequency 499; split 1; stop_agent",
                     files={"/bin/perfmote": agent, "/etc/hosts": f"{address} collector\n"})
    assert "own libelf" in boot.log
    assert_the_split_is_named(boot)
    assert "======== musl" in agent.with_name("licences.txt").read_text()


def test_the_agent_runs_on_the_toolchains_glibc(build, rack):
    agent = build("LIBC=toolchain", "SYSROOT=/")
    assert "_dl_relocate_static_pie" in run(f"{CROSS}nm", f"{agent}.debug").stdout and b"own libelf" not in agent.read_bytes()
    boot = rack.boot("start_agent --frequency 499; split 1; stop_agent", files={"/bin/perfmote": agent})
    assert_the_split_is_named(boot)
