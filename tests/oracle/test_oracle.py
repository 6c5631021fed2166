"""Every kind of query must equal a plain computation from a fleet's true history. ORACLE_SEEDS=FIRST:END picks the seeds."""

import os
import re

import pytest
from harness import COLLECTOR, run
from questions import KINDS
from trial import try_seed

SEEDS = range(*map(int, os.environ.get("ORACLE_SEEDS", "0:36").split(":")))
CLICKHOUSE_SEEDS = SEEDS[: max(4, len(SEEDS) // 40)]
# `fleet` needs a range, and the losses in one are left open for a run whose dates go back across a hole.
ALWAYS_ANSWERABLE = set(KINDS) - {"fleet"}


def test_the_oracle_knows_every_kind_of_query():
    assert sorted(re.findall(r"^  ([a-z]+) +[A-Z]", run(COLLECTOR, "query", "--help").stdout, re.M)) == sorted(KINDS)


@pytest.mark.parametrize("seed", SEEDS)
def test_sqlite(lab, seed):
    assert try_seed(lab, seed).keys() >= ALWAYS_ANSWERABLE


@pytest.mark.parametrize("seed", CLICKHOUSE_SEEDS)
def test_clickhouse(lab, cluster, seed):
    assert try_seed(lab, seed, cluster).keys() >= ALWAYS_ANSWERABLE
