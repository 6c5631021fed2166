"""Unwinding on ARM64, on a core that signs return addresses. One boot runs every build and scene."""

import pytest
from harness import samples, through
from unwinding import (BARE_BUILDS, BUILDS, SCENES, assert_fiber_roots, assert_go, assert_opaque, assert_scene, assert_split, c_library, go_program,
                       is_whole, program, scene_comm, user_stack, within)

SPLITS = *BUILDS, "musl", "go", "gcc-frames"
SCENE_BUILDS = "gcc-pie", "lld-pie", "gcc-signed", *BARE_BUILDS, "bare-signed"
CUT_SCENES = "linked", "opaque"
GLIBC = {f"/lib/{name}": c_library("aarch64").with_name(name) for name in ("ld-linux-aarch64.so.1", "libc.so.6")}


@pytest.fixture(scope="module")
def tour(rack):
    files = {f"/bin/s-{build}": program(f"split-{build}", "aarch64") for build in SPLITS}
    files |= {f"/bin/{build}": program(f"scenes-{build}", "aarch64") for build in (*SCENE_BUILDS, "gcc-debug")}
    files |= GLIBC
    script = f"""
        start_agent --unwind auto --sample-event cpu-clock --frequency 1499 --memory 128M --interval 1h
        for build in {' '.join(SPLITS)}; do s-$build 0.1; done
        for build in {' '.join(SCENE_BUILDS)}; do
            for scene in {' '.join((*SCENES, *CUT_SCENES))}; do $build $scene 0.025 ${{scene:0:4}}-$build; done
        done
        gcc-debug opaque 0.025 opaq-gcc-debug
        stop_agent
        grep -o paca /proc/cpuinfo
    """
    boot = rack.boot(script, files=files, cpus=1, icount=True, qemu_flags=("-cpu", "max,pauth-impdef=on,sve=off,sme=off"))
    rows = boot.profile()
    boot.of = lambda comm: [row for row in rows if row["comm"] == comm]
    return boot


@pytest.mark.parametrize("build", (*BUILDS, "gcc-frames"))
def test_the_3_to_1_workload_has_its_whole_chain_on_arm64(tour, build):
    assert_split(tour.of(f"s-{build}"), "_start")


def test_musl_and_go_are_whole_on_arm64(tour):
    assert_split(tour.of("s-musl"), "libc_start_main_stage2")
    assert_split(tour.of("s-go"), "runtime.goexit.abi0", "runtime.main", names=("main.main", "main.runRound", "main.heavy", "main.light"))


@pytest.mark.parametrize("build", SCENE_BUILDS)
@pytest.mark.parametrize("scene", SCENES)
def test_a_hard_stack_is_whole_on_arm64(tour, scene, build):
    assert "paca" in tour.output
    assert_scene(tour.of(scene_comm(scene, build)), scene)


def test_samples_did_land_in_plt_stubs_and_in_the_vdso_which_have_no_tables(tour):
    in_stubs = [row for build in SCENE_BUILDS if build != "musl" for row in tour.of(scene_comm("plt", build)) if row["module"] == build and row["stack"][-2:-1] == ["scene_plt"]]
    in_vdso = [row for build in SCENE_BUILDS if build != "musl" for row in tour.of(scene_comm("vdso", build)) if row["module"] == "[vdso]"]
    assert in_stubs and in_vdso and all(row["stack"][0] == "_start" for row in in_stubs + in_vdso)


@pytest.mark.parametrize("build", SCENE_BUILDS)
def test_frame_records_carry_a_stack_past_the_copy(tour, build):
    linked = [row for row in tour.of(scene_comm("linked", build)) if user_stack(row)[-1] == "leaf"]
    assert samples(linked) > 10 and all(row["stack"].count("descend") == 40 for row in linked)


@pytest.mark.parametrize("build", (*SCENE_BUILDS, "gcc-debug"))
def test_a_frame_that_its_instructions_do_not_explain_is_cut_on_arm64_unless_debug_frame_has_it(tour, build):
    assert_opaque(tour.of(scene_comm("opaque", build)), build)


@pytest.mark.parametrize("build", [build for build in SCENE_BUILDS if build != "musl"])  # which has no makecontext
def test_a_fiber_starts_at_its_own_first_function_on_arm64(tour, build):
    assert_fiber_roots(tour.of, build)


@pytest.mark.parametrize("build", ("old-exe", "new-pie"))
def test_go_with_cgo_is_whole_and_never_short_without_a_mark_on_arm64(rack, build):
    script = "start_agent --unwind auto --sample-event cpu-clock --frequency 1499 --memory 128M; runtime 0.06; stop_agent"
    assert_go(rack.boot(script, files={**GLIBC, "/bin/runtime": go_program(build, "aarch64")}, cpus=1, icount=True).profile("--comm", "runtime"), "aarch64")


def test_a_forked_daemon_is_whole_on_a_core_where_the_kernel_copies_only_the_pages_that_it_has_touched(rack):
    script = "start_agent --sample-event cpu-clock; scenes forked 0.6 daemon; stop_agent"
    rows = within(rack.boot(script, files={"/bin/scenes": program("scenes-musl", "aarch64")}, cpus=1, icount=True).profile("--comm", "daemon"), "leaf")
    assert samples(rows) > 20 and all(is_whole(row) and through("main", "scene_forked", "fork_and_work", "work")(row) for row in rows), rows
