"""The manual against the tree and the programs: its links, and the flags and make targets that it names."""

import functools
import re

import pytest
from harness import AGENT, COLLECTOR, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = {"perfmote": AGENT, "perfmote-collector": COLLECTOR}
FENCED = r"(?ms)^ *```.*?^ *```"
# Flags of other tools that the manual names without their command.
FOREIGN = {"--all-cgroups", "--buildid-mmap", "--call-graph", "--sample-cpu", "--threads", "--use_lbr"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(FENCED, "", page.read_text())


def links(page):
    return re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def code(page):
    """Spans and lines of code, with each command of a pipeline apart."""
    blocks = re.findall(FENCED, page.read_text()) + re.findall(r"(?m)^    .*", prose(page))
    pieces = "\n".join(blocks).replace("\\\n", "").splitlines() + re.findall(r"`([^`]+)`", prose(page))
    return [command.split() for piece in pieces for command in re.split(r" \| | && | # ", piece) if command.strip()]


@functools.cache
def commands(program):
    """The flags of each command, from --help."""
    names = re.findall(r"(?m)^  (\w+)  ", run(program, "--help").stdout)
    return {name: {"--help", *re.findall(r"(?m)^  (--[\w-]+)", run(program, name, "--help").stdout)} for name in names}


def flags_for(words):
    """The flags that may stand in a piece of code, and the words that they govern."""
    for at, word in enumerate(words[:-1]):
        program = PROGRAMS.get(re.split(r'[/"]', word)[-1])
        if program and words[at + 1] in commands(program):
            return commands(program)[words[at + 1]], words[at:]
    known = {**commands(AGENT), **commands(COLLECTOR)}
    if words[0] in known:
        return known[words[0]], words
    return FOREIGN.union({"--version"}, *known.values()), words if words[0].startswith("--") else []


@each_page
def test_links_lead_to_a_file_and_its_heading(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {ROOT / path for path, _ in links(PAGES[0])}


@each_page
def test_a_flag_is_one_that_its_command_takes(page):
    for piece in code(page):
        allowed, words = flags_for(piece)
        assert {flag[0] for word in words if (flag := re.match(r"--[a-z][\w-]*", word))} <= allowed, " ".join(piece)


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_every_flag_is_in_the_manual(program):
    named = {flag for page in PAGES for flag in re.findall(r"`(--[\w-]+)", page.read_text())}
    assert set().union(*commands(program).values()) <= named | {"--help"}


def test_a_make_target_is_one_that_the_makefiles_have():
    rules = "".join(path.read_text() for path in [ROOT / "Makefile", *(ROOT / "make").glob("*.mk")])
    named = {words[1] for page in PAGES for words in code(page) if words[0] == "make" and words[1:]}
    assert {"demo", "test"} <= named
    assert {target for target in named if re.fullmatch(r"[a-z][a-z-]*", target)} <= set(re.findall(r"(?m)^([a-z-]+):", rules))
