"""Packets, their cost and their drops, through a router of network namespaces, against ip, nft and tc."""

import json
import time

import pytest
import wire
from harness import AGENT, COLLECTOR, WORKLOADS, Source, run, samples
from namespaces import Router

FLAGS = "--interval", "400ms", "--frequency", "1999"


def dropped(rows, **wanted):
    return sum(row["count"] for row in rows if wanted.items() <= row.items())


def congest(lab, *prefix):
    """Returns the agent, and what the meters counted while it ran."""
    router = Router(lab)
    router("tc qdisc add dev wan root tbf rate 4mbit burst 4k limit 8k")
    before = router.meters()
    agent = lab.agent(*FLAGS, prefix=(*router.prefix, *prefix))
    router("ping -c 3 -i 0.01 127.0.0.1 || true")
    router.send(20000, 15000)
    time.sleep(0.1)
    agent.stop()
    return agent, {name: count - before[name] for name, count in router.meters().items()}


@pytest.fixture(scope="module")
def congested(shared_lab):
    return congest(shared_lab)


def test_counts_equal_the_kernels_tools_in_either_store_and_after_a_roll_up(congested, store):
    agent, meters = congested
    store.put(agent.output.read_bytes())
    assert meters["rule"] == meters["ttl"] == 2000 and meters["qdisc"] > 5000
    for _ in range(2):
        (packets,) = store.rows("packets")
        assert (packets["packets"], packets["bytes"]) == pytest.approx((meters["packets"], meters["bytes"]), rel=0.001)
        assert packets["interfaces"]["wan"]["tx_packets"] == pytest.approx(meters["sent"], rel=0.001)
        assert packets["interfaces"]["br0"]["rx_packets"] >= 20000 and not packets["may_bypass_cpu"]
        drops = store.rows("drops")
        assert dropped(drops, reason="NETFILTER_DROP", interface="br0", function="nft_do_chain") + dropped(
            drops, reason="NETFILTER_DROP", interface="br0", function="nf_hook_slow") == meters["rule"]
        assert dropped(drops, reason="IP_INHDR", interface="br0", function="ip_forward") == meters["ttl"]
        assert sum(row["count"] for row in drops if row.get("interface") == "wan" and "QDISC" in row["reason"]) == meters["qdisc"]
        assert dropped(drops, reason="NETFILTER_DROP", interface="[other namespace]") >= 0.999 * meters["sent"]
        if "--data" in store.flags:
            store.compact("--keep-detail", "0")


def test_the_stages_add_up_to_the_networks_softirqs(congested):
    agent, _ = congested
    (packets,) = agent.rows("packets")
    path = sum(row["weight"] for row in agent.profile("--context", "softirq") if {"net_rx_action", "net_tx_action"} & set(row["stack"]))
    assert packets["ns_per_packet"] == pytest.approx(sum(packets["stages"].values())) == pytest.approx(path / packets["packets"], rel=0.05)
    assert all(packets["stages"][stage] > 0 for stage in ("bridge", "conntrack", "filter", "routing")) and packets["stages"]["crypto"] == 0
    (sender,) = agent.rows("packets", "--process", "datagrams")
    own = sum(row["weight"] for row in agent.profile("--process", "datagrams"))
    assert sender["ns_per_packet"] == pytest.approx(own / packets["packets"], rel=0.05) and "user" in sender["stages"]


def test_nothing_of_a_packet_leaves_the_box(congested):
    sent = b"".join(batch.inflate() for batch in wire.split(congested[0].output.read_bytes()))
    assert b"NETFILTER_DROP" in sent and not any(secret in sent for secret in (b"own bytes", bytes([10, 77, 1, 2]), b"10.77."))


def test_without_bpf_the_kernels_counters_give_the_drops(lab):
    agent, meters = congest(lab, WORKLOADS / "no_bpf")
    drops = agent.rows("drops")
    assert (dropped(drops, reason="ip_inhdrerrors"), dropped(drops, reason="qdisc", interface="wan")) == (meters["ttl"], meters["qdisc"])
    assert "drop_tracing" in agent.rows("devices")[0]["limitations"] and not any("function" in row for row in drops)


def test_more_rules_cost_the_filter_alone_at_any_rate_of_packets(lab):
    router = Router(lab)
    for rules, count in (500, 40000), (3000, 13000):
        router.set_rules(rules)
        agent = lab.agent(*FLAGS, "--label", f"rules={rules}", prefix=router.prefix)
        router.send(count, count // 2)
        agent.stop()
        run(COLLECTOR, "import", "--data", lab.folder / "data", agent.output)
    store = Source("--data", lab.folder / "data")
    few, many = (store.rows("packets", "--label", f"rules={rules}")[0] for rules in (500, 3000))
    growth = many["ns_per_packet"] - few["ns_per_packet"]
    assert many["stages"]["filter"] > 3 * few["stages"]["filter"]
    assert many["stages"]["filter"] - few["stages"]["filter"] == pytest.approx(growth, rel=0.15)
    changes = store.rows("diff", "--label", "rules=3000", "--base-label", "rules=500", "--per", "packet", "--context", "softirq")
    (chain,) = [row for row in changes if row["function"] == "nft_do_chain"]
    assert (chain["unit"], chain["per"]) == ("ns_per_unit", "packet") and chain["total_change"] == pytest.approx(growth, rel=0.2)


def test_with_no_packets_there_is_no_figure(lab):
    agent = lab.agent("--interval", "300ms", "--drops", "off", prefix=("unshare", "--net"))
    time.sleep(0.7)
    agent.stop()
    (packets,) = agent.rows("packets")
    assert (packets["packets"], packets["ns_per_packet"], packets["stages"]) == (0, None, {})
    assert "Drops were not counted" in agent.text("drops") and "drops_per_second" not in agent.rows("vitals")[0]
    middle = agent.rows("vitals")[0]["time"]
    assert "no packets to divide by" in run(COLLECTOR, "query", "diff", *agent.flags, "--from", middle, "--base-to", middle, "--per", "packet", status=1).stderr


def test_a_budget_without_room_leaves_them_out_and_says_so(lab):
    least = json.loads(run(AGENT, "plan", "--json", "--unwind", "fp", "--output", "-").stdout)
    flags = "--memory", least["memory_least_bytes"], "--unwind", "fp"
    small = json.loads(run(AGENT, "plan", "--json", *flags).stdout)
    assert least["measures"] == ["packets", "processes", "vitals", "incidents", "drops"] and not small["measures"] and "--memory" in small["measures_note"]
    agent = lab.agent(*flags, "--interval", "300ms")
    run(WORKLOADS / "split", 0.4)
    agent.stop()
    assert samples(agent.profile()) and not agent.rows("packets") and "appliance" in agent.rows("devices")[0]["limitations"]
    assert "cpu_load" in agent.rows("vitals")[0] and "memory_available_bytes" not in agent.rows("vitals")[0]
