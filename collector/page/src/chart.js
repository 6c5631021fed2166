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
 * @typedef {{start: number, end: number, partial?: boolean}} Period one that is partial holds a gap
 */

/** @param {string} name */
const themed = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);

const AXIS = { stroke: themed("--quiet"), grid: { stroke: themed("--faint"), width: 1 }, ticks: { show: false } };

/** The time at the end of an axis for which batches may be under way, in periods. */
const UNDER_WAY = 2;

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

/** The parts of an axis that nothing covers, or not all of the time. @param {Period[]} periods @param {Period} axis */
export function gapsOf(periods, axis) {
    const gaps = periods.filter(({ partial }) => partial);
    const usual = periods.reduce((longest, { start, end }) => Math.max(longest, end - start), 0);
    let covered = axis.start;
    for (const { start, end } of periods) {
        if (start - covered > Math.max(2, usual / 10)) gaps.push({ start: covered, end: start });
        covered = Math.max(covered, end);
    }
    const patience = periods.length && axis.end > Date.now() / 1000 - 60 ? Math.max(UNDER_WAY * usual, 30) : 0;
    if (axis.end - covered > Math.max(patience, periods.length ? 2 : 0)) gaps.push({ start: covered, end: axis.end });
    return gaps;
}

/** @param {uPlot} plot @param {Period[]} gaps */
function shade(plot, gaps) {
    const { left, top, width, height } = plot.bbox;
    const at = (/** @type {number} */ time) => Math.min(Math.max(plot.valToPos(time, "x", true), left), left + width);
    plot.ctx.fillStyle = themed("--gap")();
    for (const { start, end } of gaps) plot.ctx.fillRect(at(start), top, Math.max(at(end) - at(start), 1), height);
}

/** uPlot follows only a mouse. @param {uPlot} plot */
function followTouch(plot) {
    let from = 0;
    /** @param {PointerEvent} event */
    const at = ({ clientX }) =>
        Math.min(Math.max(clientX - plot.over.getBoundingClientRect().left, 0), plot.over.clientWidth);
    plot.over.onpointerdown = (event) => (from = at(event));
    plot.over.onpointermove = plot.over.onpointerup = plot.over.onpointercancel = (event) => {
        if (event.pointerType !== "touch") return;
        const width = event.type === "pointercancel" ? 0 : Math.abs(at(event) - from);
        plot.setSelect({ left: Math.min(from, at(event)), width, top: 0, height: plot.over.clientHeight },
            event.type === "pointerup");
    };
}

/** A date stands below the first tick of each day. @param {number[]} ticks @param {number} step in seconds */
function tickLabels(ticks, step) {
    return ticks.map((tick, index) => {
        const [day, time] = timestamp(tick).slice(0, -1).split("T");
        if (step >= 86400) return day;
        const isNew = !index || !timestamp(ticks[index - 1]).startsWith(day);
        return time.slice(0, step >= 60 ? 5 : step >= 1 ? 8 : 12) + (isNew ? `\n${day}` : "");
    });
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
    const gaps = axis ? gapsOf(periods, axis) : [];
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
        { ...AXIS, size: 40, space: 90, values: (_plot, ticks, _axis, _space, step) => tickLabels(ticks, step) },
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
                y: { range: (_plot, least, most) => [Math.min(least, 0) || 0, most * 1.1 || 1] },
                share: { range: [0, 1] },
            },
            cursor: { y: false, points: { show: false }, drag: { x: true, y: false, setScale: false },
                sync: axis && { key: "time", filters: { pub: (type) => type === "mousemove" } } },
            hooks: { setSelect: [narrow], ready: [followTouch], drawAxes: [(own) => shade(own, gaps)] },
        }, [times, ...heights], element);
        plot.setSize({ width, height });
    });
    signal.addEventListener("abort", () => plot?.destroy());
    return gaps.length ? el("div", "", element, el("small", "legend gaps",
        el("span", "", el("i", "gap"), periods.some(({ partial }) => partial)
            ? "A gap. A value within one is of the time that was measured" : "A gap: no data"))) : element;
}
