"""How the benchmark prints: as tables in Markdown, which the manual can take as they are."""

import statistics
from typing import Sequence

MIB = 1 << 20
HEADER = "", "perfmote", "Beside it", "Target"
WIDTHS = 50, 26, 36, 0


def line(cells: Sequence[str], widths: Sequence[int]) -> str:
    return "| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + " |"


class Sheet:
    def __init__(self) -> None:
        self.in_rows = False
        self.verdicts: list[Sequence[str]] = []
        self.misses: list[str] = []
        self.open_targets = 0  # neither met nor missed
        self.unjudged = ""  # why no target of this run is judged

    def say(self, text: str) -> None:
        self.in_rows = False
        print(f"\n{text}", flush=True)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        widths = [max(map(len, column)) for column in zip(header, *rows)]
        self.say("\n".join([line(header, widths), "|---" * len(header) + "|", *(line(row, widths) for row in rows)]))

    def show(self, what: str, ours: str, peer: str = "", target: str = "", met: bool | None = None, unjudged: str = "") -> None:
        """One row, printed at once. Those with a target are also kept for the summary. A target holds under stated
        conditions, and `unjudged` says how this measurement departed from them."""
        if not self.in_rows:
            self.say(f"{line(HEADER, WIDTHS)}\n{'|---' * len(HEADER)}|")
        self.in_rows = True
        row = what, ours, peer, f"{target} ({self.judge(what, met, unjudged)})" if target else ""
        print(line(row, WIDTHS), flush=True)
        if target:
            self.verdicts.append(row)

    def judge(self, what: str, met: bool | None, unjudged: str) -> str:
        assert met is not None, f"'{what}' has a target and no verdict"
        if reason := self.unjudged or unjudged:
            self.open_targets += 1
            return f"not judged: {reason}"
        if not met:
            self.misses.append(what.strip())
        return "met" if met else "MISSED"

    def skip(self, what: str, reason: str) -> None:
        """The summary lists it too, so that its absence does not pass for success."""
        self.say(f"{what}: not measured, since {reason}")
        self.open_targets += 1
        self.verdicts.append((what, "", "", f"not measured: {reason}"))

    def summarise(self) -> None:
        if self.verdicts:
            self.say("## Targets")
            self.table(HEADER, self.verdicts)


SHEET = Sheet()
say, table, show, skip = SHEET.say, SHEET.table, SHEET.show, SHEET.skip


def spread(values: Sequence[float], digits: int) -> str:
    """The median, and the range if it shows. Nothing for no values."""
    if not values:
        return ""
    middle, least, most = (f"{pick(values):,.{digits}f}" for pick in (statistics.median, min, max))
    return middle if least == most else f"{middle} ({least} to {most})"


def size_flag(size: int) -> str:
    """As --memory takes it."""
    return f"{size >> 10}K" if size % MIB else f"{size >> 20}M"
