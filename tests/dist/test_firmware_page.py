"""Runs the commands in docs/firmware.md. Only the collector's address is changed, to a free port on loopback."""

import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

from board import GUEST_COLLECTOR, Rack
from harness import COLLECTOR, ROOT, Daemon, run
from packages import DIST, VERSION

HERE = Path(__file__).resolve().parent


def test_the_page_leads_from_a_build_to_a_named_flame_graph(lab):
    *building, serving, on_the_box, listing, reading, flame = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/firmware.md").read_text())
    shutil.copy(HERE / "routerd.c", lab.folder)
    shutil.copy(DIST / f"perfmote-{VERSION}-aarch64.tar.gz", lab.folder)
    here = {"cwd": lab.folder, "env": {**os.environ, "PATH": f"{COLLECTOR.parent}:{os.environ['PATH']}"}}
    run("sh", "-ec", "".join(building), **here)

    assert "'[::]:7650'" in serving
    collector = Daemon(["sh", "-ec", serving.replace("'[::]:7650'", "127.0.0.1:0")], lab.folder / "log", **here)
    lab.processes.append(collector.process)
    collector.await_ready()
    port = re.search(r"ready on \S+:(\d+)", collector.log)[1]

    rootfs = lab.folder / "rootfs"
    files = {f"/{path.relative_to(rootfs)}": path for path in rootfs.rglob("*") if path.is_file()}
    files |= {"/etc/hosts": f"{GUEST_COLLECTOR.split(':')[0]} collector.example\n", "/var/run/.keep": ""}
    boot = Rack(SimpleNamespace(port=port, flags=())).boot(f"PATH=/usr/bin:/bin; hostname edge-17; syslogd -C\n{on_the_box}",
                                                           memory_mb=96, files=files)
    assert "samples_seen" in boot.output

    def on_the_server(*blocks):
        return run("sh", "-ec", "".join(blocks).replace(":7650", f":{port}"), **here).stdout

    listed = on_the_server(listing)
    assert "edge-17" in listed and "routerd" not in listed
    read = on_the_server(listing, reading, flame)
    assert re.search(r"routerd +checksum", read) and "sum = sum * 31 + packet[i];" in read
    assert ";main;forward_packet;checksum " in (lab.folder / "routerd.folded").read_text()
    assert "forward_packet" in json.dumps(json.loads((lab.folder / "routerd.json").read_text()))
