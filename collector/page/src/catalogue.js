// The devices and labels that the collector knows. Every view needs them for its menus and its default range.
import { rows } from "./api.js";
import { naturally, pairs, secondsOf, timestamp } from "./format.js";

const FRESH_MS = 60000;
export const HOUR = 3600;
/** As a step. */
export const WHOLE_RANGE = "36500d";
const SILENT_SECONDS = 300;

/** @type {Record<string, number>} */
const UNITS = { ms: 0.001, s: 1, m: 60, h: HOUR, d: 24 * HOUR, w: 168 * HOUR };

/** @typedef {{devices: import("./api.js").Device[], labels: import("./api.js").Label[]}} Catalogue */

/** @type {Catalogue | null} */
let kept = null;
let keptAt = 0;

export function forgetCatalogue() {
    kept = null;
}

/** @param {AbortSignal} signal */
export async function loadCatalogue(signal) {
    if (!kept?.devices.length || Date.now() - keptAt > FRESH_MS) {
        const all = new URLSearchParams();
        const [devices, labels] = await Promise.all([rows("devices", all, signal), rows("labels", all, signal)]);
        labels.sort((a, b) => naturally(a.key, b.key) || naturally(a.value, b.value));
        kept = { devices, labels };
        keptAt = Date.now();
    }
    return kept;
}

/**
 * A host name stands for all the boxes that share it.
 * @param {import("./api.js").Device} box
 * @param {string | null} name
 */
const isNamed = (box, name) => !name || box.device === name || box.device.replace(/~[0-9a-f]{12}$/, "") === name;

/** Those whose latest batch passes the filters. @param {Catalogue} catalogue @param {URLSearchParams} params */
export function devicesOf(catalogue, params) {
    const [name, labels] = [params.get("device"), params.getAll("label")];
    return catalogue.devices.filter((device) =>
        isNamed(device, name) && labels.every((label) => pairs(device.labels).includes(label)));
}

/** @param {import("./api.js").Device} device @param {number} at in seconds */
export const isSilent = (device, at = Date.now() / 1000) =>
    !device.time_uncertain && at - secondsOf(device.last_seen) > SILENT_SECONDS;

/** When the selection was last heard of, in seconds. @param {Catalogue} catalogue @param {URLSearchParams} params */
export function lastHeard(catalogue, params) {
    const [name, wanted] = [params.get("device"), params.getAll("label")];
    const named = catalogue.devices.filter((device) => isNamed(device, name));
    const certain = named.filter((device) => !device.time_uncertain);
    const devices = certain.length ? certain : named;
    const labels = catalogue.labels.filter((label) => wanted.includes(`${label.key}=${label.value}`));
    return Math.min(
        Date.now() / 1000,
        devices.reduce((latest, device) => Math.max(latest, secondsOf(device.last_seen)), 0),
        ...labels.map((label) => secondsOf(label.last_seen)));
}

/**
 * The default range, which also suits a box that has gone silent and a firmware that is no longer run.
 * @param {Catalogue} catalogue
 * @param {URLSearchParams} params
 */
export const latestHour = (catalogue, params) => timestamp(Math.floor(lastHeard(catalogue, params)) - HOUR);

/**
 * The times that `from` and `to` take, as far as the page needs to know them; NaN for any other.
 * @param {string} text
 */
export function parseTime(text) {
    const [, ago] = /^(?:now)?-?((?:[\d.]+(?:ms|s|m|h|d|w))*)$/.exec(text) ?? [];
    if (text && ago !== undefined) {
        return [...ago.matchAll(/([\d.]+)([a-z]+)/g)]
            .reduce((time, [, number, unit]) => time - Number(number) * UNITS[unit], Date.now() / 1000);
    }
    if (/^[\d.]+$/.test(text)) return Number(text) / (text.length === 13 && !text.includes(".") ? 1000 : 1);
    return secondsOf(/[T ][\d:.]+$/.test(text) ? `${text.replace(" ", "T")}Z` : text);
}

/**
 * A chart's axis: the range that was asked for, and where that is open, as far as the data goes.
 * @param {import("./main.js").View} view
 * @param {import("./chart.js").Period[]} periods
 */
export function axisOf({ params, selection }, periods) {
    const from = parseTime(selection.get("from") ?? "");
    const to = Math.min(parseTime(params.get("to") || "now"), Date.now() / 1000);
    const isChosen = from > 0 && (params.get("from") || !periods.length);
    const last = periods.reduce((latest, { end }) => Math.max(latest, end), 0);
    const start = isChosen ? from : periods[0]?.start;
    return { start, end: (isChosen || params.get("to")) && to > start ? to : last };
}

/** The keys that have several values, the likeliest first. @param {Catalogue} catalogue */
export function comparableKeys({ labels }) {
    const keys = new Set(labels.filter(({ key }, index) => labels[index - 1]?.key === key).map(({ key }) => key));
    const rank = (/** @type {string} */ key) => Number(/firmware|version|release|build/i.test(key));
    return [...keys].sort((a, b) => rank(b) - rank(a));
}
