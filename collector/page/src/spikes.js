// What a profile's batches are too long to show: each second's load, and the incidents that boxes have noticed.
import { rows } from "./api.js";
import { chart } from "./chart.js";
import { card, el, link } from "./dom.js";
import { clock, duration, percent, secondsOf } from "./format.js";
import { changed, elsewhere } from "./route.js";
import { table } from "./table.js";

const SPAN_MAX = 6 * 3600;
const CAUSES = { cpu: "A CPU was saturated", drops: "Drops jumped", memory: "Memory pressure jumped" };

/**
 * Null if the range is too long, or the timeline has steps as short already.
 * @param {import("./main.js").View} view
 * @param {import("./chart.js").Period} axis
 */
export async function secondsChart({ selection, signal }, axis) {
    if (axis.end - axis.start > SPAN_MAX) return null;
    const steps = await rows("timeline", changed(selection, { step: "1s" }), signal);
    if (steps[0]?.busiest === undefined) return null;
    const periods = steps.map(({ time }) => ({ start: secondsOf(time), end: secondsOf(time) + 1 }));
    const series = [
        { label: "load", colour: "#3b82d9", values: steps.map(({ load }) => load) },
        { label: "busiest CPU", colour: "#d97706", values: steps.map(({ busiest }) => busiest ?? null) },
    ];
    return el("div", "vital seconds", el("h3", "", "Each second"),
        chart(periods, series, { format: percent, signal, axis, height: 90 }));
}

/** @param {import("./main.js").View} view */
export async function incidentsCard({ selection, signal }) {
    const incidents = (await rows("events", selection, signal)).filter(({ kind }) => kind === "incident");
    return incidents.length > 0 && card("Incidents", [], table([
        { title: "Time", cell: ({ time }) => clock(secondsOf(time)) },
        { title: "Device", kind: "name", cell: ({ device }) => device },
        { title: "For", cell: ({ span_ns }) => duration((span_ns ?? 0) / 1e9) },
        { title: "Cause", kind: "wide", cell: ({ device, cause, from, to }) =>
            link(elsewhere("profile", { device, from, to }), CAUSES[/** @type {keyof CAUSES} */ (cause)] ?? cause) },
    ], incidents.reverse(), { page: 5 }).element);
}
