"""Writes seeds for config.c: the example file with its comments taken off, and a line for each flag."""

import re
import sys
from pathlib import Path

from harness import AGENT, ROOT, run

VALUES = {"URL": "https://user@[::1]:7650/a", "TIME": "1.5m", "SIZE": "4MiB", "LIST": "0-0,0", "KEY=VALUE": "a = 'b c'", "PERCENT": "0.5%"}
example = re.sub(r"(?m)^# ?(?=[a-z-]+ =)", "", (ROOT / "board/perfmote.conf").read_text())
seeds = [example.encode(), "[labels]\r\nsite = \u201cZ\u00fcrich \U0001f310\u201d ; note\r\n".encode("utf-8-sig")]
for name, value in re.findall(r"(?m)^  --(\S+) (\S*)", run(AGENT, "run", "--help").stdout):
    seeds.append(f"{name} = {VALUES.get(value, '10') if value else 'yes'}\n".encode())
for number, seed in enumerate(seeds):
    Path(sys.argv[1], f"made{number}").write_bytes(seed)
