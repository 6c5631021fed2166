"""Flags as people type them, and what an empty answer says."""

import json

import pytest
import wire
from fleets import interval, send
from harness import AGENT, COLLECTOR, run, samples


@pytest.fixture(scope="module")
def fleet(shared_lab):
    collector = shared_lab.collector("typing")
    send(collector, [interval("edge-17", 0, {"nft_do_chain": 3, "nft_lookup": 2, "parse": 4}, firmware="4.2"), interval("edge-18", 0, {"parse": 1}, Firmware="4.2")])
    return collector


def test_a_day_to_the_same_day_is_that_day_and_a_star_matches(fleet):
    assert samples(fleet.profile("--from", "2026-03-01", "--to", "2026-03-01", "--label", "firmware=4.2")) == 10
    assert samples(fleet.profile("--function", "nft_*")) == 5
    assert len(fleet.rows("fleet", "--limit", "1")) == 1
    assert wire.request(fleet, "GET", "/api/v1/profile?format=pprof&seconds=30")[0] == 200


def test_a_flag_may_come_first_and_o_names_a_file_or_a_format(fleet, lab):
    run(COLLECTOR, *fleet.flags, "query", "profile", "-o", lab.folder / "flame.svg")
    assert (lab.folder / "flame.svg").read_text().startswith("<svg")
    assert json.loads(fleet.text("losses", "-o", "json"))["devices"] == 2


@pytest.mark.parametrize("flags, words", [
    (("--device", "edge17"), "Nothing here has --device edge17. The nearest: edge-17"),
    (("--label", "firmware=4.3"), "--label firmware=4.3. The nearest: firmware=4.2"),
    (("--process", "ap"), "--process ap. The nearest: app"),
    (("--function", "nft_do_chian"), "The nearest: nft_do_chain"),
    (("--event", "cycles"), "--event cycles. The nearest: cpu-clock"),
    (("--from", "1h"), "lies between 2026-03-01T12:00:00"),
    (("--cpu", "7"), "none that passes --cpu"),
])
def test_an_empty_answer_names_the_filter_that_emptied_it(fleet, flags, words):
    assert words in fleet.text("profile", *flags)


def test_config_files_are_layered_in_order(lab):
    (lab.folder / "image").write_text("frequency = 49\ndevice = image\n[labels]\nFirmware = 4.2\nsite = none\n")
    (lab.folder / "own").write_text("device = own\noutput = {dir}/out.pfm\n[labels]\nsite = north\n")
    layers = "--config", lab.folder / "image", "--config", lab.folder / "own"
    assert "at 49 Hz" in run(AGENT, *layers, "run", "--duration", "200ms", "--state-dir", lab.folder / "state").stderr
    device = json.loads(run(COLLECTOR, "query", "devices", "--json", "--file", lab.folder / "out.pfm").stdout)
    assert (device["device"], device["labels"]) == ("own", {"firmware": "4.2", "site": "north"})


def test_a_second_sample_event_is_not_discarded():
    assert "--also-sample" in run(AGENT, "plan", "--sample-event", "cpu-clock", "--sample-event", "page-faults", status=2).stderr


def test_a_suggestion_is_near_or_absent():
    assert "did you mean" not in run(AGENT, "plan", "--include", "x", status=2).stderr + run(COLLECTOR, "remove", status=2).stderr
    assert "did you mean 'serve'" in run(COLLECTOR, "server", status=2).stderr
