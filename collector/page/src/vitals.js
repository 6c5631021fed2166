// A box's own figures over time, on the time axis of its profile. Over several boxes, each is their mean.
import { chart } from "./chart.js";
import { el } from "./dom.js";
import { bytes, percent, secondsOf, short } from "./format.js";

const COLOURS = ["#3b82d9", "#d97706", "#3f9f6c"];

/** @type {[string, (value: number) => string, Record<string, string>][]} each a title, a format, and lines' labels */
const CHARTS = [
    ["Packets a second", short, { packets_per_second: "received", drops_per_second: "dropped" }],
    ["Memory", bytes, { memory_available_least_bytes: "available", slab_bytes: "slab" }],
    ["Pressure", percent, { pressure_cpu: "CPU", pressure_memory: "memory", pressure_io: "I/O" }],
    ["Interrupts and steal", percent, { irq_load: "irq", softirq_load: "softirq", steal_load: "steal" }],
    ["Conntrack", percent, { conntrack_fill: "full" }],
    ["Temperature", (value) => `${short(value)} °C`, { temperature_celsius: "hottest" }],
    ["CPU frequency", (value) => `${short(value)}Hz`, { cpu_frequency_hz: "mean" }],
];

/**
 * A chart for each kind of figure that was measured.
 * @param {import("./api.js").Vitals[]} lines
 * @param {import("./chart.js").Period} axis
 * @param {AbortSignal} signal
 */
export function vitalCharts(lines, axis, signal) {
    const periods = lines.map(({ time, span_ns }) =>
        ({ start: secondsOf(time) - span_ns / 1e9, end: secondsOf(time) }));
    return CHARTS.flatMap(([title, format, labels]) => {
        const series = Object.entries(labels)
            .map(([key, label], index) =>
                ({ label, colour: COLOURS[index], values: lines.map((line) => line[key] ?? null) }))
            .filter(({ values }) => values.some((value) => value !== null));
        if (!series.length) return [];
        const drawn = chart(periods, series, { format, signal, axis, height: 90 });
        return el("div", "vital", el("h3", "", title), drawn);
    });
}
