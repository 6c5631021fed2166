"""A box identifies and names a program however it was linked, and wherever it runs."""

import struct

import pytest
from debug_files import build, build_id, code_segments
from harness import COLLECTOR, Source, end_group, run, samples

VENDOR_ID = bytes(range(1, 21))


@pytest.fixture(scope="module")
def box(shared_lab):
    """One run of the agent, beside programs that keep their symbol tables but for `stripped`."""
    top = shared_lab.folder / "identity"
    programs = [build(top / name, "-fuse-ld=lld", *flags, compiler="clang")
                for name, flags in {"lld-pie": [], "lld-fixed": ["-no-pie"], "lld-static": ["-static"]}.items()]
    programs += [build(top / "no-id", "-Wl,--build-id=none"), build(top / "other-code", "-Wl,--build-id=none", "-O1")]
    note = top / "note"
    note.write_bytes(struct.pack("<III4s", 4, len(VENDOR_ID), 3, b"GNU") + VENDOR_ID)
    build(top / "plain")
    for name, flags in {
        "stripped": ("--strip-all", top / "no-id"),
        "unloaded-note": (f"--add-section=.note.vendor={note}", top / "no-id"),
        "renamed-note": ("--rename-section=.note.gnu.build-id=.vendor.id", top / "plain"),
    }.items():
        run("objcopy", *flags, top / name)
        programs.append(top / name)
    jailed = build(top / f"jail{top}/jailed", "-static", "-DDIGEST=own_name")
    build(top / "jailed", "-static", "-DDIGEST=hosts_name")

    agent = shared_lab.agent("--frequency", "997")
    prisoner = shared_lab.start("chroot", top / "jail", top / jailed.name, 300)  # only it leads to its root
    try:
        for program in programs:
            run(program, 0.08)
        agent.stop()
    finally:
        end_group(prisoner)
    run(COLLECTOR, "import", "--data", top / "data", agent.output)
    stored = Source("--data", top / "data")
    stored.top = top
    return stored


def identity(box, name):
    (row,) = [row for row in box.rows("modules", "--all") if row["module"] == name]
    return row["build_id"]


def share_in(box, comm, function):
    return samples(box.profile("--comm", comm, "--function", function)) / samples(box.profile("--comm", comm))


@pytest.mark.parametrize("name", ["lld-pie", "lld-fixed", "lld-static"])
def test_a_program_that_lld_linked_is_named_by_its_box(box, name):
    assert all(offset != address for offset, address, _ in code_segments(box.top / name))
    assert share_in(box, name, "digest") > 0.5


def test_a_build_id_is_found_in_any_note_section(box):
    assert identity(box, "renamed-note") == build_id(box.top / "plain")
    assert identity(box, "unloaded-note") == VENDOR_ID.hex()


def test_a_derived_id_follows_the_code_and_survives_stripping(box):
    assert identity(box, "no-id") == identity(box, "stripped") != identity(box, "other-code")
    assert share_in(box, "stripped", "digest") > 0.5


def test_a_program_in_a_chroot_is_not_named_from_the_hosts_file_at_its_path(box):
    assert share_in(box, "jailed", "own_name") > 0.5
    assert share_in(box, "jailed", "hosts_name") == 0
