"""Every tool side by side under each load, and the targets that are set against them."""

from contextlib import nullcontext
from statistics import median

from figures import MIB, say, show, size_flag, spread, table
from harness import Lab, samples, through
from loads import QUICK_BUILD, Load, compiling, forking, sending
from setups import ROOMY
from timing import INTERVAL_S
from tools import Perfmote, Tool, Toolbox
from trial import Trial, side_by_side

# Limitations that would mean that a feature was asked for, and is not on.
FEATURES = {"stack_copies", "counters", "cgroup_counters", "bpf_counters", "bpf_listing", "ksymbol_records"}


def losses(tool: Tool) -> str:
    if not isinstance(tool, Perfmote):
        return ""
    health = tool.source.health()
    return f"{health['samples_dropped']:,}, {health['sideband_lost']:,}"


def compare(box: Toolbox, title: str, load: Load, intervals: int, quiet: bool = False) -> Trial:
    trial = side_by_side(box.all, load, intervals, box.uplink, quiet)
    say(f"{title}, all side by side for {trial.conditions}")
    table(("", "Memory (MiB)", "CPU (ms/s)", "Wake-ups a second", "Bytes a sample", "Flash (bytes/s)", "Samples a second", "Lost: samples, sideband"),
          [(tool.name, spread(cost.memory_mib, 2), spread(cost.cpu_ms, 3), spread(cost.wakeups, 1), spread(cost.sample_bytes, 1),
            spread(cost.flash_bytes, 0), f"{median(cost.samples):.0f}" if cost.samples else "", losses(tool))
           for tool, cost in trial.costs.items()])
    return trial


def other_budget(agent: Perfmote) -> str:
    """On a machine with many CPUs the agent needs more than a target allows it. show_budget counts that as a miss."""
    budget, wanted = agent.setup.budget_bytes, agent.setup.wanted_bytes
    return f"it ran in {size_flag(budget)}, not {size_flag(wanted)}" if wanted and budget != wanted else ""


def show_fraction(what: str, trial: Trial, measure: str, digits: int, ours: Perfmote, theirs: Tool, most: int) -> None:
    """The target is one part in `most` of the other tool's median. A larger budget can miss it, but cannot meet it."""
    own, other = (getattr(trial.costs[tool], measure) for tool in (ours, theirs))
    ratio = median(other) / median(own)
    found = f"1/{ratio:.2f} of it" if ratio >= 1 else f"{1 / ratio:.2f} times it"
    met = ratio >= most
    show(what, spread(own, digits), f"{theirs.name}: {spread(other, digits)}",
         f"{f'1/{most}' if most > 1 else 'no more'}; is {found}", met, other_budget(ours) if met else "")


def show_budget(what: str, trial: Trial, agent: Perfmote, working: bool = True) -> None:
    """The peak is the most of the benchmark's readings and the agent's own."""
    health = agent.source.health()
    peak = max(*trial.costs[agent].memory_mib, (health["memory_peak_bytes"] or 0) / MIB)
    budget = agent.setup.budget_bytes
    wanted = agent.setup.wanted_bytes or budget
    show(what, f"{peak:.2f} MiB, {health['samples_dropped']} dropped", f"it needs --memory {size_flag(budget)}" if budget > wanted else "",
         f"--memory {size_flag(wanted)} works", working and budget == wanted and peak * MIB <= wanted and not health["samples_dropped"])


def whole_share(agent: Perfmote) -> float:
    """Debian's cc1 has no frame pointers, so only tables lead from it back to the C library's start."""
    rows = agent.source.profile("--comm", "cc1")
    return samples(rows, through("__libc_start_main")) / samples(rows)


def show_everything(box: Toolbox, trial: Trial) -> None:
    by_pointers, by_default, by_tables = map(whole_share, box.agents)
    lacking = sorted(box.everything.limitations() & FEATURES)
    if not box.everything.source.rows("counters", "--scope", "cgroup"):
        lacking.append("counts by cgroup")
    show_budget("Memory, with unwinding, counters and BPF all on", trial, box.everything, by_tables > by_pointers + 0.1 and not lacking)
    show("  Its stacks of cc1 that are whole", f"{by_tables:.1%}", f"default: {by_default:.1%}; frame pointers: {by_pointers:.1%}")
    if lacking:
        show("  It lacks", ", ".join(lacking))


def compile_(lab: Lab) -> None:
    box = Toolbox(lab)
    roomy = Perfmote(box.uplink, ROOMY)
    box.all.insert(1, roomy)
    trial = compare(box, "Compiling", compiling(lab), 4)
    show_budget("Memory with --unwind fp, over TLS", trial, box.small)
    show_fraction("Memory with --unwind fp (MiB)", trial, "memory_mib", 2, box.small, box.perf, 7)
    show_budget("Memory with unwinding", trial, box.unwinding)
    show_everything(box, trial)
    for agent in box.small, roomy:
        what = f"with --unwind fp in {size_flag(agent.setup.budget_bytes)}"
        show_fraction(f"CPU {what} (ms/s)", trial, "cpu_ms", 3, agent, box.perf_z, 1)
        show_fraction(f"CPU {what} (ms/s)", trial, "cpu_ms", 3, agent, box.bpftrace, 20)
        show_fraction(f"Bytes a sample {what}", trial, "sample_bytes", 1, agent, box.perf_z, 6)
    show_fraction("CPU with unwinding (ms/s)", trial, "cpu_ms", 3, box.unwinding, box.perf_dwarf, 2)
    show_fraction("Bytes a sample with unwinding", trial, "sample_bytes", 1, box.unwinding, box.perf_dwarf, 10)
    tables = sum(health["symbol_bytes"] for health in box.uplink.collector.rows("health"))
    show("Symbol tables of the load and the tools, sent once", f"{tables / MIB:.2f} MiB")


def quick(lab: Lab) -> None:
    box = Toolbox(lab)
    trial = compare(box, "Quicker compiles", compiling(lab, QUICK_BUILD), 2)
    show_fraction("Quicker compiles: CPU with --unwind fp (ms/s)", trial, "cpu_ms", 3, box.small, box.perf_z, 1)
    show_fraction("Quicker compiles: bytes a sample", trial, "sample_bytes", 1, box.small, box.perf_z, 6)


def idle(lab: Lab) -> None:
    """Side by side, the tools are all that there is to see, so the targets are for an agent that is alone."""
    box = Toolbox(lab)
    compare(box, "Idle but for the tools", nullcontext(), 1, quiet=True)
    for agent in box.small, box.unwinding:
        trial = side_by_side([agent], nullcontext(), 1, None, quiet=True)
        cost = trial.costs[agent]
        what = f"Idle and alone, {agent.setup.title}"
        batch_bytes = [rate * INTERVAL_S for rate in cost.bytes]
        say(f"{what}: {trial.conditions}")
        show(f"{what}: CPU (ms/s)", spread(cost.cpu_ms, 3))
        show(f"{what}: wake-ups a second", spread(cost.wakeups, 1), "", "at most 1", round(median(cost.wakeups), 2) <= 1)
        show(f"{what}: bytes a batch", spread(batch_bytes, 0), "", "under 300", median(batch_bytes) < 300)


def storm(lab: Lab) -> None:
    compare(Toolbox(lab), "A fork storm", forking(lab), 1)


def xdp(lab: Lab) -> None:
    compare(Toolbox(lab), "Packets through XDP", sending(lab), 1)
