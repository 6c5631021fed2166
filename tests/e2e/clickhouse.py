"""ClickHouse on loopback: Debian's server as two shards, or with CHDB set a current version as one server."""

import http.client
import itertools
import os
import socket

from harness import CACHE, ROOT, eventually

UNPACKED = CACHE / "clickhouse-debian"
CONFIG = """<yandex>
<logger><level>warning</level><log>{folder}/log</log></logger>
<listen_host>127.0.0.1</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<path>{folder}/data/</path><users_config>users.xml</users_config><timezone>UTC</timezone>
<default_profile>default</default_profile><mark_cache_size>268435456</mark_cache_size>
<remote_servers><perfmote>{shards}</perfmote></remote_servers>{settings}
</yandex>"""
SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"
USER = "<{0}><password>{1}</password><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota></{0}>"
USERS = f"""<yandex><profiles><default><connect_timeout_with_failover_ms>10000</connect_timeout_with_failover_ms></default></profiles>
<quotas><default/></quotas><users>{USER.format("default", "")}{USER.format("collector", "open-sesame")}</users></yandex>"""


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


class Cluster:
    def __init__(self, lab, settings=""):
        self.lab, self.settings = lab, settings
        self.names = (f"test_{number}" for number in itertools.count())
        ports = free_ports(4)
        self.ports, self.native_ports = ports[: 1 if "CHDB" in os.environ else 2], ports[2:]
        self.servers = [self.launch(number) for number in range(len(self.ports))]
        for number in range(len(self.ports)):
            self.await_ready(number)

    def launch(self, number):
        folder = self.lab.folder / f"clickhouse{number}"
        folder.mkdir(exist_ok=True)
        if "CHDB" in os.environ:
            return self.lab.start("node", ROOT / "tests/e2e/chdb_server.js", os.environ["CHDB"], folder, self.ports[0])
        shards = "".join(map(SHARD.format, self.native_ports))
        (folder / "users.xml").write_text(USERS)
        (folder / "config.xml").write_text(CONFIG.format(folder=folder, http=self.ports[number], tcp=self.native_ports[number], shards=shards,
                                                         settings=self.settings))
        with open(folder / "output", "wb") as output:
            return self.lab.start(UNPACKED / "clickhouse-server", f"--config-file={folder}/config.xml", cwd=folder, stdout=output,
                                  stderr=output, env={**os.environ, "LD_LIBRARY_PATH": str(UNPACKED / "lib")})

    def await_ready(self, number):
        def answers():
            assert self.servers[number].poll() is None, (self.lab.folder / f"clickhouse{number}/output").read_text()
            try:
                return self.sql("SELECT 1", number)
            except OSError:
                return False

        eventually(answers, 120)

    def sql(self, text, number=0):
        connection = http.client.HTTPConnection("127.0.0.1", self.ports[number], timeout=120)
        try:
            connection.request("POST", "/", text.encode())
            answer = connection.getresponse()
            body = answer.read().decode()
            assert answer.status == 200, body
            return body.strip()
        finally:
            connection.close()

    def urls(self, database, reverse=False):
        return ",".join(f"http://127.0.0.1:{port}/{database}" for port in self.ports[:: -1 if reverse else 1])

    def new_store(self):
        """The flags of a store that nothing has used."""
        return "--clickhouse", self.urls(next(self.names))
