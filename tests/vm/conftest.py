import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS), str(TESTS / "e2e")]

from e2e.conftest import lab, shared_lab  # noqa: E402, F401

from board import Rack  # noqa: E402  # isort: skip
from router import Routers  # noqa: E402  # isort: skip


@pytest.fixture(scope="session")
def rack(shared_lab):  # noqa: F811
    return Rack(shared_lab.collector("boards"))


@pytest.fixture(scope="session")
def routers(shared_lab):  # noqa: F811
    return Routers(shared_lab)
