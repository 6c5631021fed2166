"""Runs tests/workloads/troubled.c under a name that no other test's process has."""

import os
import shutil
from datetime import datetime

from harness import WORKLOADS

NAME = f"a-troubled-daemon-{os.getpid()}"


def start(lab, act, seconds, prefix=(), **options):
    program = lab.folder / NAME
    if not program.exists():
        shutil.copy(WORKLOADS / "troubled", program)
    return lab.start(*prefix, program, act, seconds, **options)


def figures(process):
    return [float(word) for word in process.stdout.readline().split()]


def weight(rows, function=None):
    return sum(row["weight"] for row in rows if function is None or function in row["stack"])


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp()
