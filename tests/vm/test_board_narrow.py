"""Arm and Thumb-2 programs, under ARM64 kernels and the ARMv7 one."""

import base64
import gzip
import re

import narrow
import pytest
from board import ARM64_KERNELS, ARMV7_KERNEL, BOARDS, OLD_KERNEL, Rack
from harness import AGENT, Source, run, samples, through
from narrow import FOLDER, assert_scene, assert_whole_from_main, builds, comm, scenes_of
from table_walk import walk_capture
from unwinding import judge, user_stack

BUILDS = builds("arm", "thumb")
KERNELS = (OLD_KERNEL, *ARM64_KERNELS, ARMV7_KERNEL) if narrow.EVERYTHING else ("aarch64-6.1",)
PROGRAMS = [program for program in ("forwarder", "narrow", "firmware") if (FOLDER / "root" / f"{program}-{BUILDS[0]}").exists()]
PERF = BOARDS / "perf-aarch64"


def libraries():
    """The two builds of glibc differ in their ABI, and each loader looks in a folder of its own."""
    files = {}
    for build in "arm-glibc", "thumb-glibc":
        folder = narrow.library_folder(build)
        files |= {f"/lib/{narrow.loader_of(build).name}": narrow.loader_of(build),
                  **{f"/lib/{folder.parent.name}/{name}": folder / name for name in ("libc.so.6", "libgcc_s.so.1")}}
    return files


@pytest.fixture(scope="module")
def narrow_rack(shared_lab):
    return Rack(shared_lab.collector("narrow", flags=("--symbols", FOLDER / "symbols")))


@pytest.fixture(scope="module", params=KERNELS)
def played(narrow_rack, request):
    script = "start_agent --frequency 499 --unwind auto --memory 32M --interval 1s\n"
    script += f"narrow-{BUILDS[0]} 1.5 clock first\n"  # the vDSO is copied from a task that is still there
    for build in BUILDS:
        script += f"forwarder-{build} 0.6 {comm('forward', build)}\n"
        script += "".join(f"narrow-{build} 0.08 {scene} {comm(scene, build)}\n" for scene in scenes_of(build))
        if "firmware" in PROGRAMS:
            script += f"cp /bin/firmware-{build} /tmp/{comm('shared', build)}; /tmp/{comm('shared', build)} 1\n"
    files = {f"/bin/{program}-{build}": FOLDER / "root" / f"{program}-{build}" for program in PROGRAMS for build in BUILDS}
    return narrow_rack.boot(script + "stop_agent", kernel=request.param, files=files | libraries(), cpus=1, icount=True, instruction_ns=4, timeout_s=900)


@pytest.mark.parametrize("build", BUILDS)
def test_a_daemon_is_whole(played, build):
    assert_whole_from_main(played.profile("--comm", comm("forward", build)), "forwarder", 200)


@pytest.mark.parametrize("build", BUILDS)
def test_the_shared_firmware_is_whole(played, build):
    if "firmware" not in PROGRAMS:
        pytest.skip("there is no ../shared/cases/firmware.c beside this checkout")
    assert_whole_from_main(played.profile("--comm", comm("shared", build)), "firmware", 200)


@pytest.mark.parametrize("build", BUILDS)
def test_each_scene_is_whole(played, build):
    for scene in scenes_of(build):
        assert_scene(played.profile("--comm", comm(scene, build)), scene)


def test_the_thumb_bit_shifts_no_line_and_annotate_reads_each_instruction_set(played):
    name = comm("mixed", "thumb-glibc-bare")
    source = (FOLDER.parents[1] / "tests/firmware/narrow.c").read_text().splitlines()
    row = next(row for row in played.profile("--comm", name, "--lines") if user_stack(row)[-1].startswith("work"))
    calls = {frame["function"]: source[frame["line"] - 1].strip() for frame in row["frames"] if frame["function"].startswith(("in_", "scene_"))}
    assert calls == {"scene_mixed": "in_arm();", "in_arm": "in_thumb();", "in_thumb": "work();"}
    for function, first_bytes in ("in_arm", 4), ("in_thumb", 2):
        lines = played.rows("annotate", "--function", function, "--comm", name)
        first, second, *_ = sorted((code["offset"], code["text"]) for line in lines for span in line["spans"] for code in span["code"])
        assert first[1].startswith("push") and second[0] - first[0] == first_bytes


def test_a_stub_has_its_name(played):
    assert samples(played.profile(), through("scene_clock", "clock_gettime@plt"))


@pytest.fixture(scope="module")
def capture(narrow_rack, shared_lab):
    """Of an unstripped Thumb-2 program, whose .debug_frame covers its C library too."""
    program = "forwarder-thumb-musl-bare"
    root = shared_lab.folder / "narrow-root"
    (root / "bin").mkdir(parents=True)
    (root / "bin" / program).write_bytes((FOLDER / "symbols" / program).read_bytes())
    files = {"/bin/perf": PERF / "perf", **{f"/lib/{library.name}": library for library in (PERF / "lib").iterdir()}, f"/bin/{program}": root / "bin" / program}
    boot = narrow_rack.boot(f"perf record -q -N --no-bpf-event -e cpu-clock -F 499 --call-graph dwarf,8192 -o - -- {program} 1 recorded | gzip -1 | base64 -w 0",
                            kernel="aarch64-6.12", memory_mb=512, cpus=1, icount=True, files=files, timeout_s=400)
    return gzip.decompress(base64.b64decode(re.search(r"H4sI\S+", boot.output)[0])), root, program


@pytest.mark.parametrize("hidden", [False, True], ids=["tables", "hidden"])
def test_a_capture_unwinds_as_a_walk_by_readelfs_rows_does(capture, lab, hidden):
    recorded, root, program = capture
    verdict = judge(walk_capture(recorded, "arm", program, root), lab.folder / "judged", hidden, root)
    print(verdict.equal, "of", verdict.judged)
    assert verdict.equal >= 0.97 * verdict.judged > 150 and verdict.wrong.total() <= 0.003 * verdict.judged, verdict


def test_each_agent_replays_a_capture_alike(capture, lab):
    recorded, root, _ = capture
    (lab.folder / "perf.data").write_bytes(recorded)
    answers = []
    for emulator, arch in ("qemu-x86_64", "x86_64"), ("qemu-aarch64", "aarch64"), ("qemu-arm", "armv7"):
        run(emulator, AGENT.parents[1] / arch / "perfmote", "replay", lab.folder / "perf.data", "--symfs", root, "--output", lab.folder / arch)
        answers.append([Source("--file", lab.folder / arch).rows(kind) for kind in ("profile", "modules", "events")])
    assert answers[0] == answers[1] == answers[2] and samples(answers[0][0], through("main", "serve")) > 200
