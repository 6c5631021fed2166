"""The 32-bit builds of make/narrow.mk, and how their stacks are judged, on this machine and on the boards."""

import os
from collections import Counter
from pathlib import Path

from harness import ROOT, samples, through
from unwinding import TRUNCATED, user_stack

FOLDER = ROOT / "build/narrow"
EVERYTHING = bool(os.environ.get("ALL_NARROW"))
LIBRARIES = {"i686": "i686-linux-gnu", "arm": "arm-linux-gnueabi", "thumb": "arm-linux-gnueabihf"}
# Frames that each scene's samples have. Between two lists lie frames of the C library or the kernel.
SCENES = {
    "mixed": [["main", "scene_mixed", "in_arm", "in_thumb", "work"]],
    **{scene: [["main"], ["await_signal"], ["handler", "work"]] for scene in ("signal", "siginfo", "sigpage")},
    "thread": [["in_thread", "work"]],
    "alloca": [["main", "scene_alloca", "work"]],
    "divide": [["main", "scene_divide"]],
    "clock": [["main", "scene_clock"]],
    "helpers": [["main", "scene_helpers"]],
}
# For the programs that stand for firmware: the frames below main, and those that may follow.
CALLS = {
    "forwarder": (["main", "serve"], {"age_neighbours", "flood_frame", "list_neighbours", "relay_frames", "sum_frames"}),
    "firmware": (["main", "event_loop", "handle"], {"sort_routes", "copy_pkt", "log_line", "do_io", "checksum"}),
}


def builds(*sets):
    every = [f"{name}-{libc}-{unwinding}" for name in sets for libc in ("glibc", "musl") for unwinding in ("bare", "tables")]
    return [build for build in every if EVERYTHING or not (build.startswith("arm-musl") or build.endswith("musl-tables"))]


def scenes_of(build):
    return [scene for scene in SCENES if scene != "helpers" or not build.startswith("i686")]


def comm(what, build):
    """Short enough for a thread's name."""
    return what[:7] + "-" + "".join(word[:2] for word in build.split("-"))


def library_folder(build):
    return Path("/usr", LIBRARIES[build.split("-")[0]], "lib")


def loader_of(build):
    (loader,) = library_folder(build).glob("ld-linux*.so.[23]")
    return loader


def assert_whole_from_main(rows, program, least_samples):
    """A stack without a mark is wrong if it has a function of the program's out of its place."""
    chain, handlers = CALLS[program]
    faults = {"cut": Counter(), "wrong": Counter()}
    for row in rows:
        stack = user_stack(row)
        own = [name for name in stack if name in handlers or name in chain]
        is_in_place = own[: len(chain)] == chain[: len(own)] and len(own) <= len(chain) + 1 and through(*own)(row)
        if TRUNCATED in stack or not own or not is_in_place:
            faults["wrong" if own and TRUNCATED not in stack else "cut"][";".join(stack)] += row["samples"]
    cut, wrong, total = faults["cut"].total(), faults["wrong"].total(), samples(rows)
    print(f"{program}: {1 - (cut + wrong) / max(total, 1):.2%} of {total} samples whole, {wrong} wrong")
    assert total >= least_samples and all(samples(rows, through(handler)) for handler in list(handlers)[: total // 500])
    assert cut + wrong <= 0.03 * total and wrong <= 0.003 * total, faults


def assert_scene(rows, scene):
    wrong = [row for row in rows if TRUNCATED in row["stack"] or not all(through(*part)(row) for part in SCENES[scene])]
    played = [row for row in wrong if TRUNCATED in row["stack"] or SCENES[scene][-1][-1] in row["stack"]]
    assert samples(rows) - samples(wrong) > 15, (scene, [(user_stack(row), row["samples"]) for row in rows])
    assert samples(played) <= 2 + 0.02 * samples(rows), [(user_stack(row), row["samples"]) for row in played]
    if scene == "helpers":
        assert any(name.startswith("[vectors]") for row in rows for name in row["stack"])
