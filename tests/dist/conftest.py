import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS), str(TESTS / "e2e"), str(TESTS / "vm")]

from vm.conftest import lab, rack, shared_lab  # noqa: E402, F401
