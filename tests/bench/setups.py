"""The ways in which the agent is measured, and the budget that each gets on this machine."""

import json
from dataclasses import dataclass
from functools import cached_property

from figures import MIB, size_flag
from harness import AGENT, run

COUNTING = "--event", "cpu-clock,context-switches,page-faults", "--cgroup-counters", "--bpf-counters", "all", "--bpf-code"
STEP_BYTES = 128 << 10


@dataclass(frozen=True)
class Setup:
    title: str
    unwind: str
    wanted_bytes: int | None  # None for the agent's default
    features: tuple[str, ...] = ()

    def plan(self, *flags: object) -> dict:
        return json.loads(run(AGENT, "plan", "--json", "--collector", "https://collector", "--unwind", self.unwind,
                              *self.features, *flags).stdout)

    @cached_property
    def budget_bytes(self) -> int:
        """What is wanted, or else the least that the agent accepts and that lets it unwind as it was asked to."""
        default = self.plan()
        budget = max(self.wanted_bytes or default["memory_budget_bytes"], default["memory_least_bytes"])
        while self.unwind == "auto" and self.plan("--memory", budget)["unwind"] != "tables":
            assert budget < 64 * MIB, "no budget lets the agent unwind by tables"
            budget += STEP_BYTES
        return budget

    @property
    def name(self) -> str:
        return f"perfmote, {self.title}, {size_flag(self.budget_bytes)}"

    @property
    def flags(self) -> tuple[object, ...]:
        return "--memory", self.budget_bytes, "--unwind", self.unwind, *self.features


SMALL = Setup("frame pointers", "fp", 2 * MIB)
UNWINDING = Setup("unwinding", "auto", None)
EVERYTHING = Setup("everything on", "auto", 6 * MIB, COUNTING)
ROOMY = Setup("frame pointers", "fp", None)  # under the compile load only, to tell what the small budget costs
SETUPS = SMALL, UNWINDING, EVERYTHING
