// Charts over time. Dragging across one narrows the view to that range.
import uPlot from "uplot";

import { el, onWidth } from "./dom.js";
import { clock, timestamp } from "./format.js";
import { go } from "./route.js";

/**
 * @typedef {object} Series
 * @property {string} label
 * @property {string} colour
 * @property {(number | null)[]} values one for each period
 * @property {boolean} [share] from 0 to 1, on an axis of its own
 * @typedef {{start: number, end: number}} Period
 */

const AXIS = { stroke: "#667085", grid: { stroke: "#eceef2", width: 1 }, ticks: { show: false } };

/**
 * Each value holds for its period. Where there is no period there is a gap, never a line.
 * @param {Period[]} periods
 * @returns {{times: number[], picks: number[]}} for each time, the period that starts then, or -1
 */
function layOut(periods) {
    /** @type {number[]} */
    const times = [];
    const picks = [];
    for (const [index, { start, end }] of periods.entries()) {
        times.push(Math.max(start, times.at(-1) ?? start));
        picks.push(index);
        if ((periods[index + 1]?.start ?? Infinity) - end > (end - start) / 10) {
            times.push(end, end);
            picks.push(index, -1);
        }
    }
    return { times, picks };
}

/** @param {uPlot} plot */
function narrow(plot) {
    const { left, width } = plot.select;
    if (width < 4) return;
    const at = (/** @type {number} */ position) => timestamp(Math.round(plot.posToVal(position, "x") * 10) / 10);
    go({ from: at(left), to: at(left + width), zoom: null });
}

/**
 * @param {Period[]} periods
 * @param {Series[]} series
 * @param {{format: (value: number) => string, signal: AbortSignal, stacked?: boolean, axis?: Period,
 *     height?: number}} options charts with one `axis` line up, and share a cursor
 */
export function chart(periods, series, { format, signal, stacked, axis, height = 140 }) {
    const element = el("div", "chart");
    const { times, picks } = layOut(periods);
    const share = (/** @type {number} */ value) => `${Math.round(100 * value)}%`;
    // A stack is drawn from its top down, each series over the one before.
    const heights = series.map((own, position) => picks.map((pick) => {
        if (pick < 0 || !stacked) return own.values[pick] ?? null;
        return series.slice(position).reduce((sum, { values }) => sum + (values[pick] ?? 0), 0);
    }));
    /** @type {uPlot.Series[]} */
    const lines = series.map((own) => ({
        label: own.label,
        scale: own.share ? "share" : "y",
        stroke: own.colour,
        fill: stacked ? own.colour : undefined,
        width: stacked ? 0 : 1.5,
        dash: own.share ? [4, 3] : undefined,
        points: { show: false },
        paths: uPlot.paths.stepped?.({ align: 1 }),
        value: (_plot, _height, _position, index) => {
            const value = index === null ? null : own.values[picks[index]] ?? null;
            return value === null ? "–" : (own.share ? share : format)(value);
        },
    }));
    /** @type {uPlot.Axis[]} */
    const axes = [
        { ...AXIS, size: 30, space: 90, values: (_plot, ticks, _axis, _space, step) => ticks.map((tick) =>
            step < 1 ? timestamp(tick).slice(14, -1) : clock(tick).slice(...tickPart(step))) },
        { ...AXIS, size: 64, values: (_plot, ticks) => ticks.map((tick) => format(tick).replace(".0%", "%")) },
    ];
    if (series.some((own) => own.share)) {
        axes.push({ ...AXIS, scale: "share", side: 1, grid: { show: false }, values: (_, ticks) => ticks.map(share) });
    }
    /** @type {uPlot | undefined} */
    let plot;
    onWidth(element, signal, (width) => {
        plot ??= new uPlot({
            width,
            height,
            tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
            series: [{ label: "UTC", value: (_plot, seconds) => (seconds ? clock(seconds) : "–") }, ...lines],
            axes,
            scales: {
                x: axis ? { range: [axis.start, axis.end] } : {},
                y: { range: (_plot, least, most) => [Math.min(least, 0), most * 1.1 || 1] },
                share: { range: [0, 1] },
            },
            cursor: { y: false, points: { show: false }, drag: { x: true, y: false, setScale: false },
                sync: axis && { key: "time", filters: { pub: (type) => type === "mousemove" } } },
            hooks: { setSelect: [narrow] },
        }, [times, ...heights], element);
        plot.setSize({ width, height });
    });
    signal.addEventListener("abort", () => plot?.destroy());
    return element;
}

/** The part of a date and time that tells ticks this many seconds apart. @param {number} step */
function tickPart(step) {
    if (step >= 86400) return [0, 10];
    return step >= 3 * 3600 ? [5, 16] : [11, step >= 60 ? 16 : 19];
}
