"""Expected values that stand for more than one, and how two answers are set side by side."""

import calendar
import math
import time

from history import SECOND


class Mismatch(Exception):
    pass


class Unclear(Exception):
    """The manual leaves this question's answer open, so another is drawn."""


class Between:
    def __init__(self, least, most):
        self.least, self.most = least, most

    def __eq__(self, other):
        return isinstance(other, (int, float)) and self.least <= other <= self.most

    def __repr__(self):
        return f"({self.least} to {self.most})"


class Near:
    """For what rests on rounding, or on clocks that were read some ns apart."""

    def __init__(self, value, slack=1e-12):
        self.value, self.slack = value, slack

    def __eq__(self, other):
        return isinstance(other, (int, float)) and math.isclose(self.value, other, rel_tol=5e-6, abs_tol=self.slack)

    def __repr__(self):
        return f"~{self.value}"


class Anything:
    def __eq__(self, other):
        return True

    def __repr__(self):
        return "anything"


ANYTHING = Anything()


def stamp(time_ns, digits=6):
    seconds, fraction = divmod(time_ns, SECOND)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{fraction:09d}"[: digits + 1] + "Z"


def seconds_of(text):
    return calendar.timegm(time.strptime(text[:19], "%Y-%m-%dT%H:%M:%S"))


def keyed(rows, *fields):
    """Lines by those fields, which no two may share."""
    found = {}
    for row in rows:
        key = tuple(tuple(value) if isinstance(value, list) else value for value in map(row.get, fields))
        if found.setdefault(key, row) is not row:
            raise Mismatch(f"two lines for {key}:\n  {found[key]}\n  {row}")
    return found


def differences(expected, got, path=()):
    if not (isinstance(expected, dict) and isinstance(got, dict)):
        return [f"  {' '.join(map(str, path))}: expected {expected!r}, got {got!r}"]
    absent = "(none)"
    pairs = [(key, expected.get(key, absent), got.get(key, absent)) for key in {**expected, **got}]
    return [line for key, ours, theirs in pairs if ours != theirs for line in differences(ours, theirs, (*path, key))]


def listing(answer):
    return "".join(f"\n  {key}: {value}" for key, value in sorted(answer.items(), key=lambda item: repr(item[0]))) or " nothing"


def require_equal(expected, got):
    """Both are dictionaries. A field that the oracle does not know is a difference too."""
    if expected != got:
        raise Mismatch("\n".join(differences(expected, got)) + f"\nThe oracle's answer:{listing(expected)}\nThe collector's:{listing(got)}")


def require(holds, claim):
    if not holds:
        raise Mismatch(f"  {claim}")
