// Counted events and metrics over time, for one box, or for one of its cgroups or BPF programs.
import { downloads, rows } from "../api.js";
import { devicesOf } from "../catalogue.js";
import { chart } from "../chart.js";
import { card, code, el, field, fill, menu } from "../dom.js";
import { deviceField, labelFilter, nothing, rangeFilter } from "../filters.js";
import { percent, secondsOf, short } from "../format.js";
import { noticeLosses } from "../notices.js";
import { changed, go } from "../route.js";

/** @typedef {import("../api.js").Counter} Counter */

const STEPS = 240;
const WHOLE_RANGE = "36500d";
const FULL_COVERAGE = 0.95;

/** @param {Counter} row */
const periodOf = (row) =>
    ({ start: secondsOf(row.time) - (row.span_ns + (row.gap_ns ?? 0)) / 1e9, end: secondsOf(row.time) });

/** @param {Counter[]} lines of one event or metric @param {AbortSignal} signal */
function counterCard(lines, signal) {
    const [{ event, metric, pmu }] = lines;
    const isTime = /-clock$|^run-time$/.test(event ?? "");
    const valueOf = (/** @type {Counter} */ row) =>
        metric ? row.value : (row.scaled ?? 0) / (row.span_ns / (isTime ? 1 : 1e9));
    const least = Math.min(...lines.map((row) => row.coverage));
    const faults = new Set(lines.flatMap(({ status }) => (status && status !== "ok" ? [status] : [])));
    /** @type {import("../chart.js").Series[]} */
    const series = [{ label: metric ?? event ?? "", colour: "#2563b0",
        values: lines.map((row) => (row.status === "counts_nothing" ? null : valueOf(row))) }];
    if (least < FULL_COVERAGE) {
        series.push({ label: "coverage", colour: "#d97706", share: true, values: lines.map((row) => row.coverage) });
    }
    const badge = el("span", {
        className: least < FULL_COVERAGE ? "badge warn" : "quiet",
        title: "The share of the time that was counted. The rest is estimated",
    }, least < FULL_COVERAGE ? `low coverage: down to ${percent(least)}` : "full coverage");
    const unit = metric ? `metric on ${pmu}` : isTime ? "% of one core" : "a second";
    return card(el("span", "", `${metric ?? event} `, el("small", "", unit)),
        [...[...faults].map((fault) => el("span", "badge bad", fault.replace("_", " "))), badge],
        chart(lines.map(periodOf), series, { format: isTime ? percent : short, signal }));
}

/** @param {import("../main.js").View} view @param {Counter[]} totals */
function subjectMenu({ params }, totals) {
    /** @type {Map<string, string>} */
    const options = new Map([["", "The whole box"]]);
    for (const { scope, subject } of totals) {
        if (scope === "bpf") options.set(`program:${subject}`, `BPF program ${subject}`);
        if (scope === "cgroup" && subject[0] === "/") options.set(`cgroup:${subject}`, `Cgroup ${subject} and below`);
    }
    const name = ["program", "cgroup"].find((candidate) => params.get(candidate));
    return field("Of", menu([...options], name ? `${name}:${params.get(name)}` : "", (value) => {
        const [, chosen, subject] = /^(\w+):(.*)$/s.exec(value) ?? [];
        go({ program: chosen === "program" ? subject : null, cgroup: chosen === "cgroup" ? subject : null });
    }));
}

/** @param {import("../main.js").View} view */
export async function countersView(view) {
    const { params, signal } = view;
    const [latest] = devicesOf(view.catalogue, params).sort((a, b) =>
        Number(a.time_uncertain) - Number(b.time_uncertain) || secondsOf(b.last_seen) - secondsOf(a.last_seen));
    const device = params.get("device") || latest?.device || view.catalogue.devices[0].device;
    const selection = changed(view.selection, { device });
    view.defaults.device = device;
    fill(view.filters, ...rangeFilter(view), deviceField(view, "Device", "device", device), ...labelFilter(view));
    const totals = await rows("counters", changed(selection, { step: WHOLE_RANGE }), signal);
    view.filters.append(subjectMenu(view, totals));
    noticeLosses(view, selection);

    const [program, cgroup] = [params.get("program"), params.get("cgroup")];
    const seconds = totals.map(periodOf).reduce((longest, { start, end }) => Math.max(longest, end - start), 0);
    const query = changed(selection, program ? { program } : cgroup ? { cgroup } : { scope: "system" });
    const step = seconds > STEPS ? String(Math.ceil(seconds / STEPS)) : null;
    const lines = totals.length ? await rows("counters", changed(query, { step }), signal) : [];
    if (!lines.length) {
        return fill(view.content, nothing(`No counters from ${device}`, "Run its agent with ",
            code("--metric ipc"), " or ", code("--event context-switches"), ", and add ", code("--cgroup-counters"),
            " or ", code("--bpf-counters all"), " to split them."));
    }
    /** @type {Map<string, Counter[]>} */
    const series = new Map();
    for (const row of lines.filter(({ span_ns }) => span_ns > 0)) {
        const key = JSON.stringify([row.metric, row.pmu, row.event]);
        series.set(key, [...(series.get(key) ?? []), row]);
    }
    const metricsFirst = [...series.values()].sort(([a], [b]) => Number(!a.metric) - Number(!b.metric));
    view.filters.append(el("div", "tools", downloads("counters", query)));
    fill(view.content, el("div", "grid", ...metricsFirst.map((own) => counterCard(own, signal))));
}
