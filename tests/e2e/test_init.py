"""`init`, and the README's commands that use it."""

import re
import shutil
import stat

import pytest
from clickhouse import free_ports
from harness import AGENT, COLLECTOR, ROOT, Daemon, Source, eventually, run


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_readmes_commands_give_a_fleet_over_tls_with_credentials(lab):
    (port,) = free_ports(1)
    init, serve, agent = (line.split() for line in re.findall(r"(?m)^    (?:server\$|box#) +\S+ (.*)", (ROOT / "README.md").read_text()))
    run(COLLECTOR, *init[:2], "--name", "localhost", "--port", port, cwd=lab.folder)
    keys = lab.folder / init[1]
    shutil.copytree(keys / "box", lab.folder / "elsewhere/box")
    for command, folder in (((COLLECTOR, *serve, "--listen", f"127.0.0.1:{port}"), lab.folder),
                            ((AGENT, *agent, "--interval", "300ms", "--state-dir", lab.folder / "state"), lab.folder / "elsewhere")):
        daemon = Daemon(command, folder / "log", cwd=folder)
        lab.processes.append(daemon.process)
        daemon.await_ready()
    url = "--url", f"https://127.0.0.1:{port}", "--ca", keys / "collector.pem"
    assert eventually(lambda: Source(*url, "--token-file", keys / "reader.token").rows("devices"))[0]["labels"] == {"firmware": "4.2"}
    assert "401" in run(COLLECTOR, "query", "devices", *url, status=1).stderr
    assert "403" in run(COLLECTOR, "query", "devices", *url, "--token-file", keys / "box/token", status=1).stderr
    assert "would go" in run(COLLECTOR, "delete", *url, "--token-file", keys / "operator.token", "--label", "firmware=4.2").stdout


def test_secrets_are_their_owners_alone_and_nothing_is_overwritten(lab):
    keys = lab.folder / "keys"
    said = run(COLLECTOR, "init", keys, "--name", "collector.example", "--name", "2001:db8::1", umask=0)
    made = files_in(keys)
    assert {name for name in made if stat.S_IMODE((keys / name).stat().st_mode) != 0o600} == {"collector.pem", "box/collector.pem"}
    assert made["reader.token"].strip().decode() not in said.stdout + said.stderr and b"https://collector.example:7650" in made["box/perfmote.conf"]
    for name in ("-verify_hostname", "collector.example"), ("-verify_ip", "2001:db8::1"):
        run("openssl", "verify", "-CAfile", keys / "box/collector.pem", "-purpose", "sslserver", *name, keys / "collector.pem")
    assert "File exists" in run(COLLECTOR, "init", keys, "--name", "other", status=1).stderr and files_in(keys) == made
    for name in set(made) - {"box/token"}:
        (keys / name).unlink()
    run(COLLECTOR, "init", keys, "--name", "other", status=1)
    assert files_in(keys) == {"box/token": made["box/token"]}


@pytest.mark.parametrize("flags, cause", [((), "--name HOST"), (("--name", "https://x"), "give it bare"), (("--name", "x:7650"), "--port"), (("--name", "x\nca = y"), "not a host")])
def test_a_wrong_call_says_why(lab, flags, cause):
    assert cause in run(COLLECTOR, "init", lab.folder / "keys", *flags, status=2).stderr and not (lab.folder / "keys").exists()
