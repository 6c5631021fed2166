"""A second `make dist`, from nothing but the source."""

from harness import CACHE, ROOT, run
from packages import DIST, clone, make


def checksums(folder):
    return {name: checksum for checksum, name in map(str.split, (folder / "SHA256SUMS").read_text().splitlines())}


def test_another_path_cache_time_umask_and_locale_give_the_same_files(lab):
    tree = clone(lab.folder)
    first = checksums(DIST)
    assert len(first) == 6
    if run("git", "ls-files", "--others", "--exclude-standard", cwd=ROOT).stdout:  # the clone's bundle has those too
        first = {name: checksum for name, checksum in first.items() if "source" not in name}
    log = make(tree, "dist", f"SOURCE_ARCHIVES={CACHE}/archives", f"CACHE={lab.folder}/another-cache", f"DESTDIR={lab.folder}/unused",
               umask=0o077, TZ="Pacific/Chatham", LC_ALL="C.UTF-8")
    assert "building the x86_64 sysroot" in log and "building the aarch64 sysroot" in log
    assert checksums(tree / "build/dist").items() >= first.items()
