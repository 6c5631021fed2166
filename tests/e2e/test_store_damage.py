"""A store whose file is damaged gives no wrong answer, and `salvage` keeps the rest."""

import random
import re
import shutil

import pytest
from harness import COLLECTOR, SANITIZED, run
from stored import DAY, NOON, SECOND, Store, answers, load_event, rich, table

START = NOON // SECOND
BLOCK = 4096
BATCHES = 40
BATCHES_IN_A_PAGE = 22


@pytest.fixture(scope="module")
def sound(shared_lab):
    """A rolled-up run, and one that is not."""
    store = Store("--data", shared_lab.folder / "sound")
    store.put(table("id", START), load_event(0, START), *map(rich, range(BATCHES)))
    store.compact()
    store.put(*(rich(n, START + DAY + 10 * n, device=b"other") for n in range(BATCHES)))
    return store


def zeroed(lab, sound, offset, size=BLOCK):
    folder = lab.folder / f"at{offset}"
    folder.mkdir()
    shutil.copy(sound.flags[1] / "perfmote.db", folder)
    with open(folder / "perfmote.db", "r+b") as file:
        file.seek(offset)
        file.write(bytes(size))
    return folder


def salvage(folder):
    told = run(SANITIZED / "perfmote-collector", "salvage", "--data", folder, folder / "kept").stdout
    return Store("--data", folder / "kept"), int(told.split()[0])


def test_no_zeroed_block_gives_a_smaller_answer_and_most_cost_little(lab, sound):
    queries = [("profile", "--json"), ("counters", "--json"), ("health", "--json"), ("events", "--json"), ("timeline", "--step", "10s", "--json")]
    right = [sound.text(*query) for query in queries]
    placed, kept = 0, []
    for offset in range(0, (sound.flags[1] / "perfmote.db").stat().st_size, BLOCK):
        folder = zeroed(lab, sound, offset)
        results = [run(COLLECTOR, "query", kind, "--data", folder, *flags, status=None) for kind, *flags in queries]
        for result, text in zip(results, right):
            assert (result.returncode, result.stdout) == (0, text) or (result.returncode, result.stdout) == (1, "") and "salvage" in result.stderr, offset
        if not any(result.returncode for result in results):
            continue
        placed += any(re.search(r"where it holds \w+ from 20\S+ to 20", result.stderr) for result in results)
        assert run(COLLECTOR, "backup", "--data", folder, folder / "copy", status=1) and not (folder / "copy/perfmote.db").exists()
        store, batches = salvage(folder)
        stored = sum(row["samples_stored"] for row in store.rows("health"))
        assert stored == sum(row["samples"] for row in store.profile()) == 5 * (batches - len(store.rows("events"))), offset
        run(COLLECTOR, "backup", *store.flags, folder / "copy")
        kept.append(batches)
    assert placed >= 8 and min(kept) > 2 * BATCHES - BATCHES_IN_A_PAGE, kept


def test_salvage_of_a_sound_store_changes_no_answer(lab, sound):
    shutil.copytree(sound.flags[1], lab.folder / "data")
    store, batches = salvage(lab.folder / "data")
    assert batches == 2 * BATCHES + 1 and answers(store) == answers(sound)
    assert "already holds a store" in run(COLLECTOR, "salvage", *sound.flags, store.flags[1], status=1).stderr


@pytest.mark.parametrize("seed", range(8))
def test_salvage_of_a_file_with_random_damage_gives_a_sound_store(lab, sound, seed):
    dice = random.Random(seed)
    folder = zeroed(lab, sound, 0, 0)
    data = bytearray((folder / "perfmote.db").read_bytes())
    for offset in dice.sample(range(0, len(data), 512), 12):
        data[offset : offset + 512] = dice.randbytes(512)
    (folder / "perfmote.db").write_bytes(data[: len(data) - dice.choice((0, 20000))])
    store, _ = salvage(folder)
    assert 0 < sum(row["samples"] for row in store.profile()) <= 10 * BATCHES
    run(COLLECTOR, "backup", *store.flags, folder / "copy")


@pytest.mark.parametrize("command", [("query", "profile"), ("backup", "copy"), ("serve", "--listen", "127.0.0.1:0"), ("salvage", "kept")])
def test_an_empty_file_is_not_taken_for_a_new_store(lab, command):
    (lab.folder / "perfmote.db").touch()
    assert re.search("[Rr]estore a backup", run(COLLECTOR, *command, "--data", lab.folder, status=1, cwd=lab.folder).stderr)
