"""Rows that are worked out from instructions, beside the tables of the same files, at every instruction."""

import pytest
from harness import ROOT
from unwinding import c_library, compare_rows

FIRMWARE = ROOT / "build/firmware"
FILES = {
    "glibc-x86_64": lambda: c_library("x86_64"),
    "glibc-aarch64": lambda: c_library("aarch64"),
    "musl-x86_64": lambda: FIRMWARE / "x86_64/tables/symbols/libc.so",
    "musl-aarch64": lambda: FIRMWARE / "aarch64/tables/symbols/libc.so",
    "busybox": lambda: FIRMWARE / "aarch64/tables/symbols/busybox",
    "dnsmasq": lambda: FIRMWARE / "aarch64/tables/symbols/dnsmasq",
}


@pytest.mark.parametrize("name", FILES)
def test_rows_equal_libdws_and_lengths_capstones(name):
    """glibc has assembly whose own table is wrong, and a few rows differ where a failed assertion is reported."""
    counts = compare_rows(FILES[name]())
    assert counts["lengths"] > 50000 and counts["wrong_lengths"] == 0
    for rows in counts["instructions"], counts["calls"]:
        compared = sum(rows.values()) - rows["other_base"]
        assert rows["equal"] >= 0.97 * compared > 4000 and rows["wrong"] <= 0.001 * compared, counts
