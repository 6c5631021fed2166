"""Runs make as a user would, and finds what `make dist` gives."""

import os
import platform
import subprocess

from harness import AGENT, ROOT, run, samples, through

DIST = ROOT / "build/dist"
VERSION = run(AGENT, "--version").stdout.split()[1]
DEBIAN_ARCHS = {"x86_64": "amd64", "aarch64": "arm64"}
PROGRAMS = "perfmote", "perfmote-collector"
DEBS = [DIST / f"{name}_{VERSION}_{DEBIAN_ARCHS[platform.machine()]}.deb" for name in PROGRAMS]


def make(folder, *arguments, status=0, umask=0o022, **variables):
    """Returns all that it printed. It inherits nothing from the make that runs the tests."""
    environment = {key: value for key, value in os.environ.items() if key not in ("MAKEFLAGS", "MAKELEVEL", "CACHE")}
    result = subprocess.run(["make", *map(str, arguments)], cwd=folder, env={**environment, **variables}, umask=umask,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=3600)
    assert result.returncode == status, result.stdout
    return result.stdout


def clone(folder):
    """From a git URL. Its commit has the date of the checkout's, and the checkout's files as they are now."""
    origin = folder / "origin.git"
    date = run("git", "log", "-1", "--format=%cI", cwd=ROOT, status=None).stdout.strip()
    git = "git", f"--git-dir={origin}", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email="
    run("git", "init", "--bare", origin)
    run(*git, "add", "--all")
    run(*git, "commit", "--no-gpg-sign", "--message", "A test's copy", env={**os.environ, "GIT_COMMITTER_DATE": date})
    run("git", "clone", origin.as_uri(), folder / "clone", umask=0o077)
    return folder / "clone"


def assert_the_split_is_named(source):
    rows = source.profile("--comm", "split")
    assert samples(rows, through("main", "run_round", "heavy")) > samples(rows, through("main", "run_round", "light")) > 0
