"""32-bit programs: i686 on this machine's kernel, and what needs no board of Arm's."""

import platform
import re
import shutil

import narrow
import pytest
from harness import AGENT, ROOT, Source, run, samples, through
from narrow import FOLDER, assert_scene, assert_whole_from_main, builds, comm, scenes_of
from table_walk import walk_capture
from unwinding import compare_rows, judge, record

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="this machine cannot run i686 programs")
BUILDS = builds("i686")
FIRMWARE = ROOT / "build/firmware"


def command(program, build, *arguments):
    loader = (narrow.loader_of(build), "--library-path", narrow.library_folder(build)) if "glibc" in build else ()
    return *loader, FOLDER / "root" / f"{program}-{build}", *arguments


@pytest.fixture(scope="module")
def played(shared_lab):
    agent = shared_lab.agent("--frequency", "997", "--unwind", "auto", "--memory", "64M", "--interval", "300ms")
    for build in BUILDS:
        run(*command("forwarder", build, 0.7, comm("forward", build)))
        for scene in scenes_of(build):
            run(*command("narrow", build, 0.08, scene, comm(scene, build)))
    agent.stop()
    return Source(*agent.flags, "--symbols", FOLDER / "symbols")


@on_x86
@pytest.mark.parametrize("build", BUILDS)
def test_a_daemon_and_each_scene_are_whole(played, build):
    assert_whole_from_main(played.profile("--comm", comm("forward", build)), "forwarder", 300)
    for scene in scenes_of(build):
        assert_scene(played.profile("--comm", comm(scene, build)), scene)


@on_x86
def test_stubs_and_the_vdso_have_names_and_annotate_reads_32_bit_code(played):
    assert samples(played.profile("--comm", comm("forward", BUILDS[0])), through("write", "__kernel_vsyscall"))
    lines = played.rows("annotate", "--function", "sum_frames", "--comm", comm("forward", BUILDS[0]))
    code = " ".join(instruction["text"] for line in lines for span in line["spans"] for instruction in span["code"])
    assert "push ebx" in code and not re.search(r"\br[a-d]x|\.byte", code)


@on_x86
@pytest.mark.parametrize("build", BUILDS)
def test_the_shared_firmware_is_whole(lab, build):
    if not (FOLDER / "root" / f"firmware-{build}").exists():
        pytest.skip("there is no ../shared/cases/firmware.c beside this checkout")
    agent = lab.agent("--frequency", "997", "--unwind", "auto", "--memory", "64M", "--interval", "300ms")
    words = command("firmware", build, 1)
    run(shutil.copy(words[0], lab.folder / "firmware"), *words[1:])
    agent.stop()
    assert_whole_from_main(agent.profile("--comm", "firmware", "--symbols", FOLDER / "symbols"), "firmware", 300)


@on_x86
@pytest.mark.parametrize("hidden", [False, True], ids=["tables", "hidden"])
def test_a_capture_unwinds_as_a_walk_by_readelfs_rows_does(lab, hidden):
    build = "i686-glibc-tables"
    walked = walk_capture(record(command("forwarder", build, 1.5, "recorded"), 997), "i686", f"forwarder-{build}")
    verdict = judge(walked, lab.folder / "judged", hidden)
    assert verdict.equal >= 0.97 * verdict.judged > 200 and verdict.wrong.total() <= 0.003 * verdict.judged, verdict


ROW_FILES = {
    "musl-thumb": FIRMWARE / "armv7/bare/symbols/libc.so",
    "busybox-thumb": FIRMWARE / "armv7/bare/symbols/busybox",
    "dnsmasq-thumb": FIRMWARE / "armv7/bare/symbols/dnsmasq",
    **({"musl-arm": FIRMWARE / "arm/bare/symbols/libc.so", "musl-i686": FIRMWARE / "i686/tables/symbols/libc.so"} if narrow.EVERYTHING else {}),
}


@pytest.mark.parametrize("name", ROW_FILES)
def test_rows_equal_libdws_lengths_capstones_and_the_instruction_set_the_mapping_symbols(name):
    counts = compare_rows(ROW_FILES[name])
    print(counts)
    assert counts["lengths"] > 50000 and counts["wrong_lengths"] == 0 and counts["wrong_sets"] <= 0.003 * counts["lengths"]
    # Half of the wrong rows on i686 are in the loader's __dls3, which runs once, and a tenth are where the table is wrong.
    limit = 0.009 if name == "musl-i686" else 0.003
    for rows in counts["instructions"], counts["calls"]:
        compared = sum(rows.values()) - rows["other_base"]
        assert rows["equal"] >= 0.97 * compared > 4000 and rows["wrong"] <= limit * compared, counts


@pytest.mark.parametrize("build", ["arm-glibc-tables", "thumb-glibc-tables"])
def test_arms_own_table_gives_the_rows_of_debug_frame(build):
    calls = compare_rows(FOLDER / "symbols" / f"narrow-{build}", with_exidx=True)["calls"]
    assert calls["equal"] > 30 and calls["wrong"] == calls["no_row"] == 0


def test_the_armv7_agent_is_static_small_and_needs_no_fpu():
    agent = AGENT.parents[1] / "armv7/perfmote"
    assert agent.stat().st_size <= 1 << 20
    described = run("readelf", "--program-headers", "--arch-specific", agent).stdout
    assert "Tag_CPU_arch: v7" in described and not re.search("INTERP|Tag_FP_arch|Tag_Advanced_SIMD_arch|Tag_DIV_use", described)
    assert "perfmote" in run("qemu-arm", "-cpu", "cortex-a9,vfp=off,neon=off", agent, "--version").stdout
