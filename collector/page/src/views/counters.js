// Counted events and metrics over time, for one box, or for one of its cgroups or BPF programs.
import { rows } from "../api.js";
import { WHOLE_RANGE, axisOf, devicesOf } from "../catalogue.js";
import { chart, gapsOf } from "../chart.js";
import { card, code, el, empty, field, fill, link, menu } from "../dom.js";
import { downloads, jsonLines } from "../downloads.js";
import { deviceField, labelFilter, nothing, outage, rangeFilter } from "../filters.js";
import { naturally, percent, secondsOf, short } from "../format.js";
import { noticeLosses } from "../notices.js";
import { idOf, titlesOf } from "../programs.js";
import { changed, go, here } from "../route.js";
import { table } from "../table.js";

/**
 * @typedef {import("../api.js").Counter} Counter
 * @typedef {{title: string, filter: {program: string | null, cgroup: string | null}, lines: Counter[]}} Subject
 */

const STEPS = 240;
const FULL_COVERAGE = 0.95;

/** @param {Counter} row */
const periodOf = ({ time, span_ns, gap_ns = 0 }) =>
    ({ start: secondsOf(time) - (span_ns + gap_ns) / 1e9, end: secondsOf(time), partial: gap_ns > 0 });

const nameOf = (/** @type {Counter} */ row) => row.metric ?? row.event ?? "";
const isTime = (/** @type {Counter} */ row) => /-clock$|^run-time$/.test(row.event ?? "");
const formatOf = (/** @type {Counter} */ row) => (isTime(row) ? percent : short);

/** @param {Counter} row */
const valueOf = (row) => (row.metric ? row.value : (row.scaled ?? 0) / (row.span_ns / (isTime(row) ? 1 : 1e9)));

/**
 * @param {Counter[]} lines of one event or metric
 * @param {import("../chart.js").Period} axis
 * @param {AbortSignal} signal
 */
function counterCard(lines, axis, signal) {
    const [first] = lines;
    const periods = lines.map(periodOf);
    const least = Math.min(...lines.map((row) => row.coverage));
    const faults = new Set(lines.flatMap(({ status }) => (status && status !== "ok" ? [status] : [])));
    /** @type {import("../chart.js").Series[]} */
    const series = [{ label: nameOf(first), colour: "#3b82d9",
        values: lines.map((row) => (row.status === "counts_nothing" ? null : valueOf(row))) }];
    if (least < FULL_COVERAGE) {
        series.push({ label: "coverage", colour: "#d97706", share: true, values: lines.map((row) => row.coverage) });
    }
    const marks = [
        least < FULL_COVERAGE && `low coverage: down to ${percent(least)}`,
        gapsOf(periods, axis).length > 0 && "has gaps",
    ].filter(Boolean);
    const badge = el("span", {
        className: marks.length ? "badge warn" : "quiet",
        title: "Coverage is the share of the time that was counted. The rest is estimated",
    }, marks.join("; ") || "full coverage");
    const total = lines.reduce((sum, row) => sum + (row.scaled ?? 0), 0);
    const unit = first.metric ? `metric on ${first.pmu}`
        : isTime(first) ? `% of one core; ${short(total / 1e9)} s in all` : `a second; ${short(total)} in all`;
    return card(el("span", "", `${nameOf(first)} `, el("small", "", unit)),
        [...[...faults].map((fault) => el("span", "badge bad", fault.replace("_", " "))), badge],
        chart(periods, series, { format: formatOf(first), signal, axis }));
}

/** A cgroup that only holds others has no lines. @param {Counter[]} totals */
function subjectsOf(totals) {
    /** @type {Map<string, Subject>} */
    const subjects = new Map();
    const programOf = (/** @type {Counter} */ row) => ({ ...row, name: row.subject });
    const titles = titlesOf(totals.filter(({ scope }) => scope === "bpf").map(programOf));
    /** @param {"program" | "cgroup"} kind @param {string} id */
    function find(kind, id) {
        const title = kind === "program" ? `BPF program ${titles.get(id)}` : `Cgroup ${id}`;
        const subject = subjects.get(`${kind}:${id}`) ??
            { title, filter: { program: null, cgroup: null, [kind]: id }, lines: [] };
        subjects.set(`${kind}:${id}`, subject);
        return subject;
    }
    for (const row of totals) {
        if (row.scope === "bpf") find("program", idOf(programOf(row))).lines.push(row);
        if (row.scope !== "cgroup" || row.subject[0] !== "/") continue;
        find("cgroup", row.subject).lines.push(row);
        for (const { index } of row.subject.matchAll(/\//g)) find("cgroup", row.subject.slice(0, index || 1));
    }
    return [...subjects].sort(([, a], [, b]) => naturally(a.title, b.title));
}

/** @param {import("../main.js").View} view @param {[string, Subject][]} subjects */
function subjectMenu({ params }, subjects) {
    const name = ["program", "cgroup"].find((candidate) => params.get(candidate));
    /** @type {[string, string][]} */
    const options = subjects.map(([value, { title, filter }]) => [value, filter.cgroup ? `${title} and below` : title]);
    return field("Of", menu([["", "The whole box"], ...options], name ? `${name}:${params.get(name)}` : "", (value) =>
        go(new Map(subjects).get(value)?.filter ?? { program: null, cgroup: null })));
}

/** Each one's own figures over the whole range, side by side. @param {string} title @param {Subject[]} subjects */
function totalsCard(title, subjects) {
    const examples = new Map(subjects.flatMap(({ lines }) => lines).map((row) => [nameOf(row), row]));
    /** @type {import("../table.js").Column<Subject>[]} */
    const columns = [...examples].map(([name, example]) => {
        const lineOf = (/** @type {Subject} */ { lines }) => lines.find((row) => nameOf(row) === name);
        /** @param {Subject} subject */
        const amount = (subject) => (example.metric ? lineOf(subject)?.value : lineOf(subject)?.scaled) ?? -1;
        const format = (/** @type {number} */ value) => (isTime(example) ? `${short(value / 1e9)} s` : short(value));
        return { title: name, kind: "number", key: amount,
            cell: (subject) => (amount(subject) < 0 ? "–" : format(amount(subject))) };
    });
    const list = table([{ title: "Of", kind: "wide name", key: (subject) => subject.title,
        cell: (subject) => link(here(subject.filter), subject.title) }, ...columns,
    ], subjects, { sort: columns[0]?.title, page: 10 });
    return subjects.length > 0 && card(title, [list.downloads("totals", null)], list.element);
}

/** @param {import("../main.js").View} view */
export async function countersView(view) {
    const { params, signal } = view;
    const [latest] = devicesOf(view.catalogue, params).sort((a, b) =>
        Number(a.time_uncertain) - Number(b.time_uncertain) || secondsOf(b.last_seen) - secondsOf(a.last_seen));
    const device = params.get("device") || latest?.device || view.catalogue.devices[0].device;
    const selection = changed(view.selection, { device });
    view.defaults.device = device;
    /** @param {[string, Subject][]} subjects */
    const drawFilters = (subjects) => view.setFilters(...rangeFilter(view),
        deviceField(view, "Device", "device", device), ...labelFilter(view), subjectMenu(view, subjects));
    drawFilters([]);
    const totals = await rows("counters", changed(selection, { step: WHOLE_RANGE }), signal);
    const subjects = subjectsOf(totals);
    drawFilters(subjects);
    const inOutage = noticeLosses(view, selection);
    if (!totals.length) {
        return fill(view.content, await inOutage ? outage() : nothing(`No counters from ${device}`,
            "Run its agent with ", code("--metric ipc"), " or ", code("--event context-switches"), ", and add ",
            code("--cgroup-counters"), " or ", code("--bpf-counters all"), " to split them."));
    }

    const [program, cgroup] = [params.get("program"), params.get("cgroup")];
    const seconds = totals.map(periodOf).reduce((longest, { start, end }) => Math.max(longest, end - start), 0);
    const query = changed(selection, program ? { program } : cgroup ? { cgroup } : { scope: "system" });
    const step = seconds > STEPS ? String(Math.ceil(seconds / STEPS)) : null;
    const lines = (await rows("counters", changed(query, { step }), signal)).filter(({ span_ns }) => span_ns > 0);
    /** @type {Map<string, Counter[]>} */
    const series = new Map();
    for (const row of lines) {
        const key = JSON.stringify([row.metric, row.pmu, row.event, row.tag, row.table]);
        series.set(key, [...(series.get(key) ?? []), row]);
    }
    const metricsFirst = [...series.values()].sort(([a], [b]) => Number(!a.metric) - Number(!b.metric));
    const axis = axisOf(view, lines.map(periodOf).sort((a, b) => a.start - b.start));
    const counted = subjects.map(([, subject]) => subject).filter((subject) => subject.lines.length);
    fill(view.content,
        lines.length ? el("div", "tools lead", downloads("counters", { json: () => jsonLines(lines) }))
            : empty(`No counters of ${program ?? cgroup ?? "the whole box"} from ${device}`, "It has others. ",
                link(here({ program: null, cgroup: null }), "Clear the filter")),
        el("div", "grid", ...metricsFirst.map((own) => counterCard(own, axis, signal))),
        totals.some(({ event }) => event === "cpu-clock") && el("p", "quiet", code("cpu-clock"),
            " counts idle time too, for the whole box and in the root cgroup."),
        totalsCard("Totals by cgroup, without those below it", counted.filter(({ filter }) => filter.cgroup)),
        totalsCard("Totals by BPF program", counted.filter(({ filter }) => filter.program)));
}
