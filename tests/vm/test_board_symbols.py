"""An ARM64 box runs stripped programs, and only the collector has their debug files."""

from debug_files import addr2line, address_of, build, chains, code_segments, functions, split
from harness import Source, samples, through


def test_lines_and_inlined_frames_equal_those_of_addr2line_on_arm64(rack, tmp_path):
    built = build(tmp_path / "built", "-static", compiler="aarch64-linux-gnu-gcc")
    stripped = split(built, tmp_path / "app", tmp_path / "symbols/app.debug", "aarch64-linux-gnu-objcopy")
    boot = rack.boot("start_agent --frequency 997 && app 0.2 && stop_agent", cpus=1, icount=True, files={"/bin/app": stripped})
    assert "app" in {row["module"] for row in boot.rows("modules")}
    rows = Source("--data", boot.collector.data, "--device", boot.name, "--symbols", tmp_path / "symbols").profile("--comm", "app", "--lines")
    assert samples(rows, through("digest", "stir")) > 0.5 * samples(rows) > 20
    segments, hot = code_segments(built), functions(built)["digest.constprop.0"]
    found = {address_of(segments, offset): chain for offset, chain in chains(rows, "app").items()}
    found = {address: chain for address, chain in found.items() if address in hot}
    assert found == addr2line(built, list(found), tool="aarch64-linux-gnu-addr2line") != {}
