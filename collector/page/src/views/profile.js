// Where the CPU time went: over time, by stack and by function.
import { answersIn, flame as askFlame, rows } from "../api.js";
import { axisOf, parseTime } from "../catalogue.js";
import { chart } from "../chart.js";
import { card, el, fill, link } from "../dom.js";
import { downloads } from "../downloads.js";
import { nothing, outage, sampleFilters, selectionFilters } from "../filters.js";
import { measure, rate, secondsOf, timestamp } from "../format.js";
import { noticeLosses, noticeSide } from "../notices.js";
import { ordersCard } from "../orders.js";
import { SAMPLES, changed, elsewhere, here, only, remember } from "../route.js";
import { incidentsCard, secondsChart } from "../spikes.js";
import { stackCards } from "../stacks.js";
import { vitalCharts } from "../vitals.js";

/** Less may be an error in the batches' dates. */
const GAP_NS = 2e9;

/** @type {["irq" | "softirq" | "kernel" | "user", string][]} */
const LAYERS = [["irq", "#d9534f"], ["softirq", "#a77bd4"], ["kernel", "#f5b266"], ["user", "#7fb2e5"]];

/** @param {import("../main.js").View} view */
function rangeLinks({ params }) {
    const [from, to] = [parseTime(params.get("from") ?? ""), parseTime(params.get("to") ?? "")];
    if (!(from < to)) return [el("span", "quiet", "Drag across it to choose a range")];
    const before = { "base-from": timestamp(2 * from - to), "base-to": timestamp(from) };
    return [
        link(elsewhere("compare", before), "Compare with the time before"),
        link(here({ from: timestamp(2 * from - to), to: timestamp(2 * to - from) }), "Zoom out"),
    ];
}

/**
 * @param {import("../main.js").View} view
 * @param {import("../api.js").Step[]} steps
 * @param {import("../api.js").Vitals[]} vitals
 */
async function timelineCard(view, steps, vitals) {
    const [{ event = "", unit = "cores" } = {}] = steps;
    const periods = steps.map(({ time, span_ns, device_ns }) =>
        ({ start: secondsOf(time), end: secondsOf(time) + span_ns / 1e9, partial: span_ns - device_ns > GAP_NS }));
    const series = LAYERS.map(([label, tint]) => ({ label, colour: tint, values: steps.map((step) => step[label]) }));
    const isCpu = unit === "cores" || event.includes("cycles");
    const title = isCpu ? "CPU " : { wait: "Waits ", retained: "Growth " }[event] ?? "Events ";
    const axis = axisOf(view, periods);
    if (!(axis.start < axis.end)) return null;
    const charts = vitalCharts(vitals, axis, view.signal);
    const open = view.params.has("vitals");
    const details = el("details", { open, ontoggle: () => remember({ vitals: details.open ? "yes" : null }) },
        el("summary", "", "Packets, drops and vitals"), ...charts);
    return card(el("span", "", title, el("small", "", measure(event, unit))), rangeLinks(view),
        chart(periods, series, { format: (value) => rate(value, unit), signal: view.signal, stacked: true, axis }),
        isCpu && await secondsChart(view, axis), charts.length > 0 && details);
}

/** @param {import("../main.js").View} view */
export async function profileView(view) {
    const query = new URLSearchParams([...view.selection, ...only(view.params, SAMPLES)]);
    /** @type {Record<string, string[]>} */
    const choices = {};
    const timeline = el("div", "");
    const stacks = el("div", "");
    const incidents = el("div", "");
    view.setFilters(...selectionFilters(view), ...sampleFilters(view, choices));
    fill(view.content, timeline, stacks, incidents, ordersCard(view));
    const vitals = rows("vitals", changed(view.selection, { pooled: "yes" }), view.signal);
    const inOutage = noticeLosses(view);
    view.meanwhile(Promise.all([rows("timeline", query, view.signal), vitals]).then(async ([steps, lines]) =>
        fill(timeline, (steps.length > 0 || await inOutage) && await timelineCard(view, steps, lines))));
    view.meanwhile(incidentsCard(view).then((found) => fill(incidents, found)));
    const flame = await askFlame("profile", query, view.signal);
    Object.assign(choices, flame.choices);
    noticeSide(view, flame.sides[0]);
    const others = choices.event.filter((event) => event !== flame.event);
    if (others.length && !query.has("event")) {
        view.notices.append(el("p", "notice", `This shows ${flame.event}. Other events were sampled too: `,
            el("span", "actions", ...others.map((event) => link(here({ event }), event)))));
    }
    // A live box goes on sending, and a download or a link is to have only what is shown.
    if (flame.until && !(parseTime(query.get("to") ?? "") < secondsOf(flame.until))) view.defaults.to = flame.until;
    const weighed = changed(query, { ...view.defaults, weight: "yes", event: flame.event });
    const tools = [downloads("profile", answersIn("profile", weighed, ["html", "svg", "pprof", "folded", "json"]))];
    if (flame.sides[0].weight) return fill(stacks, ...stackCards(flame, view.signal, tools));
    if (await inOutage) return fill(stacks, outage());
    fill(stacks, nothing("No sample matches", flame.sides[0].device_ns
        ? "The devices reported in this range, but were idle or ran nothing that passes the filters."
        : "No device that passes the filters sent samples in this range."));
}
