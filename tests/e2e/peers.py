"""What stands between an agent and its collector: nginx, a proxy, and networks of their own."""

import itertools
import json
import platform
import re
import signal
import socket
import sys

from harness import AGENT, CACHE, Agent, Daemon, eventually, run

NGINX = CACHE / f"nginx-{platform.machine()}/nginx"
NGINX_CONFIG = """
daemon off;
master_process off;
pid {folder}/pid;
events {{}}
http {{
    log_format fields escape=json '{{"connection": $connection, "status": $status, "protocol": "$ssl_protocol",'
        '"cipher": "$ssl_cipher", "sni": "$ssl_server_name", "client": "$ssl_client_s_dn", "to": "$server_addr",'
        '"path": "$uri"}}';
    access_log {folder}/access fields;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    client_body_buffer_size 256k;
    server {{
        listen 127.0.0.1:{port} ssl; {listen_ipv6}
        ssl_certificate {identity.cert};
        ssl_certificate_key {identity.key};
        ssl_protocols {protocols};
        {settings}
        location / {{ proxy_pass {upstream}/; }}
        location /fleet/ {{ proxy_pass {upstream}/; }}
        location /echo/ {{ return 401 "unknown: $http_authorization"; }}
    }}
}}
"""
numbers = itertools.count()


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        return True
    except OSError:
        return False


def as_nobody(*capabilities):
    granted = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", f"--inh-caps={granted}", f"--ambient-caps={granted}"


def new_device():
    return f"box-{next(numbers)}"


def delivers(agent):
    """Waits until the agent has delivered more than it has so far."""
    before = agent.status()["delivered_bytes"]
    eventually(lambda: agent.status()["delivered_bytes"] > before)


def trouble_of(agent):
    return eventually(lambda: re.search(r"cannot deliver batches: (.*)\n", agent.log))[1]


def reload(agent):
    """Sends SIGHUP, and returns what is logged up to the outcome."""
    start = len(agent.log)
    agent.process.send_signal(signal.SIGHUP)
    return eventually(lambda: re.search(r"(?s).*reloaded.*\n", agent.log[start:]))[0]


class ConfiguredAgent(Agent):
    """Takes all from a config file."""

    def __init__(self, lab, text):
        self.config = lab.folder / "agent.conf"
        self.config.write_text(text)
        self.state = lab.folder / "state"
        Daemon.__init__(self, [AGENT, "run", "--config", self.config, "--state-dir", self.state], lab.folder / "log")
        lab._ready(self)


class Server:
    """A program that has to be told its port, which is held for it until it listens."""

    def __init__(self, lab):
        self.lab = lab
        self.folder = lab.folder / f"peer{next(numbers)}"
        self.folder.mkdir()
        self.holder = socket.socket(socket.AF_INET6 if has_ipv6() else socket.AF_INET)
        self.holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.holder.bind(("", 0))
        self.port = self.holder.getsockname()[1]

    def start(self, config, *command):
        (self.folder / "config").write_text(config)
        with open(self.folder / "log", "wb") as log:
            self.process = self.lab.start(*command, "-c", self.folder / "config", stdout=log, stderr=log)
        eventually(self.listens)
        self.holder.close()

    def listens(self):
        assert self.process.poll() is None, self.log
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @property
    def log(self):
        return (self.folder / "log").read_text()


class Nginx(Server):
    def __init__(self, lab, collector, identity, protocols="TLSv1.2 TLSv1.3", settings=""):
        super().__init__(lab)
        self.url = f"https://localhost:{self.port}"
        self.start(NGINX_CONFIG.format(folder=self.folder, port=self.port, identity=identity, protocols=protocols,
                                       listen_ipv6=f"listen [::1]:{self.port} ssl;" if has_ipv6() else "",
                                       settings=settings, upstream=collector.url), NGINX, "-e", "stderr")

    def requests(self):
        return [json.loads(line) for line in (self.folder / "access").read_text().split("\n")[:-1]]


class Tinyproxy(Server):
    def __init__(self, lab, settings=""):
        super().__init__(lab)
        self.address = f"127.0.0.1:{self.port}"
        self.start(f"Port {self.port}\nListen 127.0.0.1\nTimeout 600\nLogLevel Connect\n{settings}\n", "tinyproxy", "-d")

    def tunnels(self):
        return re.findall(r"CONNECT (\S+) HTTP", self.log)


class Network:
    """A network namespace with an /etc/resolv.conf of its own. It lasts until the lab closes."""

    def __init__(self, lab):
        self.lab = lab
        self.resolv_conf = lab.folder / f"resolv{next(numbers)}.conf"
        self.resolv_conf.touch()
        script = 'ip link set lo up && mount --bind "$0" /etc/resolv.conf && echo up && exec cat'
        holder = lab.start("unshare", "--net", "--mount", "sh", "-c", script, self.resolv_conf)
        assert holder.stdout.readline() == b"up\n"
        self.pid = holder.pid
        self.prefix = "nsenter", "--target", self.pid, "--net", "--mount"

    def ip(self, *commands):
        run(*self.prefix, "ip", "-batch", "-", input="\n".join(commands) + "\n")

    def python(self, script, *arguments):
        """Returns once the script has printed a line."""
        process = self.lab.start(*self.prefix, sys.executable, "-u", "-c", script, *arguments, text=True)
        assert process.stdout.readline()
        return process
