"""A router between a sender and a sink, each a network namespace that lasts as long as its holder. The benchmark uses it too."""

import json

from harness import CPUS, WORKLOADS, run

SINK = "10.77.2.2"


class Namespace:
    def __init__(self, lab):
        self.holder = lab.start("unshare", "--net", "sh", "-c", "echo && exec cat")
        assert self.holder.stdout.readline()
        self.prefix = "nsenter", "--net", "--target", self.holder.pid
        self("echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6; ip link set lo up")

    def __call__(self, script):
        return run(*self.prefix, "sh", "-ec", script).stdout

    def links(self):
        return {link["ifname"]: link["stats64"] for link in json.loads(self("ip -s -json link"))}


class Router(Namespace):
    """`lan` is a port of the bridge `br0`. What leaves by `wan` is masqueraded, and the sink drops it without a word."""

    def __init__(self, lab):
        super().__init__(lab)
        self.sender, self.sink = Namespace(lab), Namespace(lab)
        self(f"""ip link add lan type veth peer name eth0 netns {self.sender.holder.pid}
            ip link add wan type veth peer name eth0 netns {self.sink.holder.pid}
            ip link add br0 type bridge mcast_snooping 0; ip link set lan master br0
            ip address add 10.77.1.1/24 dev br0; ip address add 10.77.2.1/24 dev wan
            for link in lan wan br0; do ip link set $link up; done
            echo 1 >/proc/sys/net/ipv4/ip_forward
            nft 'add table ip box; add chain ip box rules; add chain ip box forward {{ type filter hook forward priority 0; }}
                add rule ip box forward udp dport 9001 counter drop; add rule ip box forward jump rules
                add chain ip box nat {{ type nat hook postrouting priority 100; }}; add rule ip box nat oif wan masquerade'""")
        self.sender("ip address add 10.77.1.2/24 dev eth0; ip link set eth0 up; ip route add default via 10.77.1.1")
        self.sink(f"""ip address add {SINK}/24 dev eth0; ip link set eth0 up
            nft 'add table ip sink; add chain ip sink everything {{ type filter hook prerouting priority -300; policy drop; }}'""")
        self.send(20, 100)  # so that the neighbours are known

    def set_rules(self, count):
        rules = "".join(f"add rule ip box rules udp sport {n + 1} udp dport 1 drop\n" for n in range(count))
        run(*self.prefix, "nft", "-f", "-", input="flush chain ip box rules\n" + rules)

    def send(self, count, per_second):
        """Returns the nanoseconds that each took."""
        return float(run(*self.sender.prefix, "taskset", "-c", CPUS[-1], WORKLOADS / "datagrams", SINK, count, per_second).stdout)

    def meters(self):
        """What the kernel's own tools say."""
        rules = json.loads(self("nft --json list chain ip box forward"))["nftables"]
        (counter,) = [part["counter"] for item in rules for part in item.get("rule", {}).get("expr", []) if "counter" in part]
        names, values = [line.split() for line in self("cat /proc/net/snmp").splitlines()[:2]]
        links = self.links()
        return {"packets": links["lan"]["rx"]["packets"] + links["wan"]["rx"]["packets"],
                "bytes": links["lan"]["rx"]["bytes"] + links["wan"]["rx"]["bytes"], "sent": links["wan"]["tx"]["packets"],
                "rule": counter["packets"], "ttl": int(values[names.index("InHdrErrors")]),
                "qdisc": json.loads(self("tc -s -json qdisc show dev wan"))[0]["drops"]}
