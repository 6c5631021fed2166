"""The collector as other tools see it: Prometheus, go tool pprof, and a reader of the OpenAPI file."""

import json
import os
import platform
import re
import time
import urllib.request
from collections import Counter
from urllib.parse import urlencode

import jsonschema
import pytest
import wire
import yaml
from fleets import COMM, DEVICE, SECOND, SITE, branch_capture, copies, counted, interval, send
from harness import AGENT, CACHE, COLLECTOR, ROOT, SANITIZED, WORKLOADS, eventually, run, samples
from programs import FILTER

PROMETHEUS = CACHE / f"prometheus-{platform.machine()}"
API = yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())
READER, BOX, OPERATOR = "reader-token-0123456789", "box-token-0123456789", "operator-token-0123456789"


def guarded(lab, *flags, **options):
    (lab.folder / "tokens").write_text(f"{READER} reader\n{BOX} box\n{OPERATOR} operator\n")
    return lab.collector(flags=("--token-file", lab.folder / "tokens", *flags), **options)


def scrape(collector, query=""):
    """Series and their values, once promtool has passed them."""
    status, text = wire.request(collector, "GET", f"/metrics{query}")
    checked = run(PROMETHEUS / "promtool", "check", "metrics", input=text, text=False)
    assert (status, checked.stdout + checked.stderr) == (200, b"")
    lines = [line.rsplit(" ", 1) for line in text.decode().split("\n")[:-1] if line[0] != "#"]
    assert len(lines) == len(dict(lines))
    return {name.removeprefix("perfmote_"): float(value) for name, value in lines}


def test_metrics_have_the_collectors_health_and_each_devices_latest_interval(lab):
    collector = lab.collector(program=SANITIZED / "perfmote-collector")
    start_ns = time.time_ns() - 30 * SECOND
    odd = {"a-b": "1", "a.b": "2", "Größe": r"\n\001\377" + "é" * 200}
    batches = [counted("box", n, running=share, cgroups=["/web"], start_ns=start_ns, **odd) for n, share in enumerate((1, 0.25))]
    send(collector, batches + batches[:1] + [counted("silent", 0, start_ns=start_ns - 3600 * SECOND), counted("gone", 0, start_ns=start_ns - 10**15)])
    wire.request(collector, "GET", "/nothing")
    series = scrape(collector)
    assert series['device_event_rate{device="box",scope="system",event="cycles"}'] == 1000
    assert series['device_coverage_ratio{device="box",scope="system",event="cycles"}'] == 0.25
    assert series['device_metric{device="box",scope="cgroup",subject="/web",metric="ipc",pmu="cpu"}'] == 2
    assert [name.split("{")[0] for name in series if "silent" in name] == ["device_info", "device_last_seen_timestamp_seconds"]
    assert (series["devices"], series["collector_batches_stored_total"], series["collector_batches_repeated_total"]) == (2, 4, 1)
    assert series['collector_requests_total{route="unknown",code="404"}'] == series['collector_requests_total{route="batches",code="200"}'] == 1
    collector.stop()


def test_metrics_are_bounded_and_count_what_they_leave_out(lab):
    collector = lab.collector()
    start_ns = time.time_ns() - 10 * SECOND
    send(collector, copies(counted("box", 0, start_ns=start_ns), [f"box-{n}" for n in range(1100)]))
    send(collector, [counted("a-crowd", 0, cgroups=[f"/job-{n}" for n in range(100)], start_ns=start_ns)])
    series = scrape(collector)
    by_device = Counter(match[1] for name in series if (match := re.search('device="(.*?)"', name)))
    assert (len(by_device), series["scrape_omitted_devices"], by_device["a-crowd"]) == (1101, 0, 200)
    assert series["scrape_omitted_series"] == by_device["box-0"] + 100 * 6 - 200
    assert 'device_metric{device="a-crowd",scope="system",metric="ipc",pmu="cpu"}' in series
    limited = scrape(collector, "?limit=3")
    assert (sum(name.startswith("device_info") for name in limited), limited["scrape_omitted_devices"]) == (3, 1098)


def test_each_alert_fires_on_its_fault_and_names_only_series_that_the_collector_has(lab):
    path = ROOT / "packaging/perfmote-alerts.yml"
    rules = [rule for group in yaml.safe_load(path.read_text())["groups"] for rule in group["rules"]]
    sources = "".join(source.read_text() for source in (ROOT / "collector").glob("*/*.c"))
    assert all(f'"{name}"' in sources for rule in rules for name in re.findall(r"perfmote_(\w+)", rule["expr"]))
    box = '{device="a"}'
    series = {  # each is well for an hour, and then at fault
        'up{job="perfmote"}': "1x60 0x60", "perfmote_collector_failed_commits_total": "0x60 1+1x60",
        'perfmote_collector_requests_total{route="batches",code="401"}': "0x60 1+1x60",
        f"perfmote_device_last_seen_timestamp_seconds{box}": "0+60x60 3600x60", f"perfmote_device_samples_total{box}": "0+1000x121",
        'perfmote_device_samples_dropped_total{device="a",reason="queue_full"}': "0+1x60 100+50x60",
        f"perfmote_device_memory_available_bytes{box}": "50x60 4x60", f"perfmote_device_memory_size_bytes{box}": "100x121",
        f"perfmote_device_oom_kills_total{box}": "0x110 1x10", f"perfmote_device_conntrack_fill_ratio{box}": "0.5x60 0.95x60"}
    checks = [{"expr": "count(count by (alertname) (ALERTS{alertstate='firing'})) or vector(0)", "eval_time": time, "exp_samples": [{"value": count}]}
              for time, count in (("55m", 0), ("115m", len(rules)))]
    (lab.folder / "test.yml").write_text(json.dumps({"rule_files": [str(path)], "tests": [
        {"interval": "1m", "input_series": [{"series": name, "values": values} for name, values in series.items()], "promql_expr_test": checks}]}))
    run(PROMETHEUS / "promtool", "check", "rules", path)
    run(PROMETHEUS / "promtool", "test", "rules", lab.folder / "test.yml")


def test_a_real_prometheus_scrapes_the_real_agents_counters_with_a_token(lab):
    collector = guarded(lab)
    (lab.folder / "box").write_text(BOX)
    lab.agent("--collector", collector.url, "--token-file", lab.folder / "box", "--interval", "300ms", "--event", "cpu-clock",
              "--device", DEVICE, "--label", f"site={SITE}")
    job = {"job_name": "perfmote", "scrape_interval": "1s", "authorization": {"credentials": READER},
           "static_configs": [{"targets": [f"127.0.0.1:{collector.port}"]}]}
    (lab.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    log = lab.folder / "prometheus.log"
    with log.open("w") as output:
        lab.start(PROMETHEUS / "prometheus", f"--config.file={lab.folder}/prometheus.yml", f"--storage.tsdb.path={lab.folder}/tsdb",
                  "--web.listen-address=127.0.0.1:0", stderr=output)
    eventually(lambda: "ready to receive" in log.read_text() and "Listening on" in log.read_text(), 60)
    address = re.search(r'"Listening on" address=(\S+)', log.read_text())[1]

    def ask(query):
        with urllib.request.urlopen(f"http://{address}/api/v1/query?{urlencode({'query': query})}", timeout=30) as answer:
            return json.load(answer)["data"]["result"]

    (found,) = eventually(lambda: ask("perfmote_device_event_rate * on (device) group_left (label_site) perfmote_device_info"), 60)
    assert [found["metric"][key] for key in ("device", "label_site", "event")] == [DEVICE, SITE, "cpu-clock"]
    assert float(found["value"][1]) == pytest.approx(os.cpu_count() * 1e9, rel=0.5)
    assert ask("perfmote_device_samples_total") and ask("perfmote_collector_batches_stored_total > 0")


def pprof(lab, url, *flags, **options):
    return run("go", "tool", "pprof", *flags, url, env={**os.environ, "PPROF_TMPDIR": str(lab.folder)}, cwd=lab.folder, **options)


def test_pprof_opens_the_url_and_finds_mappings_build_ids_lines_and_labels(lab, firmwares):
    collector = lab.collector(flags=("--symbols", WORKLOADS))
    agent = lab.agent("--collector", collector.url, "--frequency", "499")
    os.symlink(WORKLOADS / "split", lab.folder / "pprof-split")
    run(lab.folder / "pprof-split", 0.3)
    agent.stop()
    raw = pprof(lab, f"{collector.url}/api/v1/profile?format=pprof&comm=pprof-split", "-raw").stdout
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", WORKLOADS / "split").stdout)[1]
    mapping = re.search(rf"\n(\d+): \S+ split {build_id} \[FN\]\[FL\]\[LN\]\[IN\]", raw)[1]
    line = (ROOT / "tests/workloads/split.c").read_text().splitlines().index("    HEAVY(3 * steps);") + 1
    assert re.search(rf"M={mapping} run_round \S*tests/workloads/split.c:{line}\b", raw)
    assert re.search(r"comm:\[pprof-split\] context:\[task\] cpu:\[\d+\]", raw)

    url = f"{firmwares.url}/api/v1/profile?format=pprof&program={FILTER}"
    assert re.search(r"flat%.*\n.*_heavy \S*filter.bpf.c:\d+", pprof(lab, url, "-top", "-lines").stdout)
    top = pprof(lab, f"{firmwares.url}/api/v1/profile?{urlencode({'format': 'pprof', 'comm': COMM})}", "-top").stdout
    assert f"of {samples(firmwares.profile('--comm', COMM), lambda row: row['event'] != 'page-faults')} total" in top


def test_pprof_takes_a_readers_token_as_the_urls_password(lab):
    collector = guarded(lab)
    assert wire.post(collector, interval("box", 0, {"parse": 7}), headers={"Authorization": f"Bearer {BOX}"})[0] == 200
    url = f"http://me:{{}}@127.0.0.1:{collector.port}/api/v1/profile?format=pprof"
    assert re.search(r"7 +100%.* parse", pprof(lab, url.format(READER), "-top").stdout)
    for token, refusal in (BOX, "403"), (READER + "x", "401"):
        assert f"server response: {refusal}" in pprof(lab, url.format(token), "-top", status=None).stderr


def resolved(part):
    """With each reference followed, and no field allowed that the file does not name."""
    if isinstance(part, list):
        return [resolved(item) for item in part]
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        _, _, section, name = part["$ref"].split("/")
        return resolved(API["components"][section][name])
    return {key: resolved(value) for key, value in part.items()} | ({"additionalProperties": False} if "properties" in part else {})


OPERATIONS = {path: resolved(operation) | {"method": method.upper()} for path, methods in API["paths"].items() for method, operation in methods.items()}
QUERIES = [path for path in OPERATIONS if "/api/" in path and OPERATIONS[path]["method"] == "GET"]
NEEDED = {"/api/v1/diff": {"base-label": "firmware=4.1"}, "/api/v1/verdict": {"base-label": "firmware=4.1"}, "/api/v1/delete": {"device": "edge-1"},
          "/api/v1/order": {"device": "edge-1", "for": "1s", "frequency": 199}, "/api/v1/annotate": {"program": FILTER},
          "/api/v1/profile": {"device": "edge-1", "comm": COMM}, "/api/v1/modules": {"device": "edge-1"}}


def call(collector, path, parameters={}, body=None, token=None):
    """The status and the JSON objects, once the answer is found to be one that the file describes."""
    operation = OPERATIONS[path]
    connection = wire.connect(collector)
    connection.request(operation["method"], f"{path}?{urlencode(parameters, doseq=True)}", body, {"Authorization": f"Bearer {token}"} if token else {})
    answer = connection.getresponse()
    content = answer.read()
    connection.close()
    schema = operation["responses"][str(answer.status)]["content"][answer.headers.get_content_type()].get("schema")
    objects = [json.loads(line) for line in content.splitlines()] if schema else []
    for shape in {json.dumps([[key, type(value).__name__] for key, value in row.items()]): row for row in objects}.values():
        jsonschema.Draft202012Validator(schema).validate(shape)
    return answer.status, objects


def test_the_openapi_file_names_every_kind_and_parameter_that_the_collector_has():
    usage = run(COLLECTOR, "query", "--help").stdout
    assert set(QUERIES) == {f"/api/v1/{kind}" for kind in re.findall(r"^  ([a-z]+) ", usage, re.M)}
    flags = re.findall(r"^ +--([a-z-]+)", usage, re.M)
    documented = {parameter["name"] for path in QUERIES for parameter in OPERATIONS[path]["parameters"]}
    assert documented == set(flags[flags.index("device") :]) - {"json", "help"}


@pytest.mark.parametrize("path", QUERIES)
def test_every_query_answers_as_the_openapi_file_says(lab, firmwares, path):
    collector = firmwares
    if path.endswith("branches"):
        collector = lab.collector()
        run(AGENT, "replay", branch_capture(lab.folder / "perf.data"), "--collector", collector.url)
    if path.endswith(("outliers", "orders")):
        collector = lab.collector()
        send(collector, [interval(f"edge-{n}", 0, {"parse": 500, "hash": 900 if n == 17 else 50}) for n in range(14, 19)])
        call(collector, "/api/v1/order", NEEDED["/api/v1/order"] | {"device": "edge-17"})
    needed = NEEDED.get(path, {})
    status, objects = call(collector, path, {**needed, "format": "json", "all": "true"})
    assert status == 200 and objects
    answered = (200, 422) if path.endswith(("diff", "verdict")) else (200,)  # an example may leave a side without data
    for parameter in OPERATIONS[path]["parameters"]:
        name = parameter["name"]
        if name != "format":
            assert call(collector, path, {**needed, "format": "json", name: parameter["example"], **({"device": "edge-1"} if name == "base-rest" else {})})[0] in answered, name
            continue
        for form in "top", "json", "folded", "pprof", "flame", "html", "svg":
            assert call(collector, path, {**needed, name: form})[0] == (200 if form in parameter["schema"]["enum"] else 400)
    assert call(collector, path, {"colour": "red"})[0] == 400


def test_every_route_is_guarded_as_the_openapi_file_says(lab):
    collector = guarded(lab)
    for path, operation in OPERATIONS.items():
        sends = path == "/v1/batches"
        tokens = (None, READER, BOX) if sends else (None, READER, OPERATOR) if operation["method"] == "POST" else (None, BOX, READER)
        body = b"".join(bytes(interval("edge-1", n, {"parse": 1}, firmware=f"4.{n}")) for n in (0, 1)) if sends else None
        statuses = [call(collector, path, NEEDED.get(path, {}), body, token)[0] for token in tokens]
        assert statuses == ([200] * 3 if operation.get("security") == [] else [401, 403, 200]), path
    assert call(collector, "/v1/batches", body=b"not a batch", token=BOX)[0] == 400
    assert call(collector, "/api/v1/diff", {"base-device": "nobody"}, token=READER)[0] == 422
