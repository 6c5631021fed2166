// Two selections side by side, each divided by its device time.
import { answersIn, flame as askFlame } from "../api.js";
import { HOUR, comparableKeys, lastHeard, latestHour, parseTime } from "../catalogue.js";
import { differenceCards } from "../difference.js";
import { button, code, el, field, fill, menu } from "../dom.js";
import { downloads } from "../downloads.js";
import {
    deviceField, labelFilter, nothing, nothingInRange, rangeFilter, sampleFilters, timeField,
} from "../filters.js";
import { secondsOf, timestamp } from "../format.js";
import { noticeLosses, noticeSide } from "../notices.js";
import { SAMPLES, SELECTION, changed, go, only } from "../route.js";

/**
 * @typedef {import("../main.js").View} View
 * @typedef {import("../route.js").Changes} Changes
 * @typedef {{sides: Changes, names: string[], controls: HTMLElement[], swapped?: Changes}} Mode
 *     `names` are those of the selection and of the base
 */

const BASE = [...SELECTION, "rest"].map((name) => `base-${name}`);

/** @param {Changes} changes */
const choose = (changes) => go({ ...changes, zoom: null });

/** @param {View} view @param {string} key @returns {Mode} */
function byLabel(view, key) {
    const values = view.catalogue.labels.filter((label) => label.key === key).map(({ value }) => value);
    /** @param {string} name */
    const given = (name) =>
        view.params.getAll(name).find((label) => label.startsWith(`${key}=`))?.slice(key.length + 1);
    // The oldest has nothing before it, so it is itself what comes before.
    const isOldest = !given("base-label") && given("label") === values[0];
    const after = (isOldest ? values[1] : given("label")) ?? values.at(-1) ?? "";
    const before = given("base-label") ?? values[values.indexOf(after) - 1] ?? values[1] ?? "";
    const others = view.params.getAll("label").filter((label) => !label.startsWith(`${key}=`));
    /** @param {string} base @param {string} value */
    const sides = (base, value) => ({ label: [...others, `${key}=${value}`], "base-label": `${key}=${base}` });
    return {
        sides: sides(before, after),
        swapped: sides(after, before),
        names: [`${key} ${after}`, `${key} ${before}`],
        controls: [
            field("Before", menu(values, before, (value) => choose(sides(value, after)))),
            field("After", menu(values, after, (value) => choose(sides(before, value)))),
        ],
    };
}

/** @param {View} view @returns {Mode} */
function byDevice(view) {
    const names = view.catalogue.devices.map(({ device }) => device);
    const after = view.params.get("device") ?? names.at(-1) ?? "";
    const before = view.params.get("base-device") ?? names.find((name) => name !== after) ?? after;
    return {
        sides: { device: after, "base-device": before },
        swapped: { device: before, "base-device": after },
        names: [after, before],
        controls: [deviceField(view, "Before", "base-device", before), deviceField(view, "After", "device", after)],
    };
}

/** @param {View} view @returns {Mode} */
function byRest(view) {
    const device = view.params.get("device") ?? view.catalogue.devices[0].device;
    return {
        sides: { device, "base-rest": "yes" },
        names: [device, "the other devices"],
        controls: [deviceField(view, "Device", "device", device)],
    };
}

/** @param {View} view @returns {Mode} */
function byTime({ params, catalogue }) {
    const last = Math.floor(lastHeard(catalogue, params));
    const [from, to] = [params.get("from") ?? timestamp(last - HOUR), params.get("to") ?? "now"];
    const length = Math.min(parseTime(to), last) - parseTime(from);
    const baseFrom = params.get("base-from") ?? timestamp(parseTime(from) - (length > 0 ? length : HOUR) || 0);
    const baseTo = params.get("base-to") ?? from;
    return {
        sides: { from, to, "base-from": baseFrom, "base-to": baseTo },
        swapped: { from: baseFrom, to: baseTo, "base-from": from, "base-to": to },
        names: ["the range after", "the range before"],
        controls: [
            el("span", "pair", timeField("Before, from", "base-from", baseFrom), timeField("to", "base-to", baseTo)),
            el("span", "pair", timeField("After, from", "from", from), timeField("until", "to", to)),
        ],
    };
}

/** "device", "rest", "time", or a label's key and "=". @param {View} view */
function modeOf({ params, catalogue }) {
    if (params.has("base-rest")) return "rest";
    const [key] = params.get("base-label")?.split("=") ?? [];
    if (key || params.has("base-device")) return key ? `${key}=` : "device";
    if (params.has("by") || params.has("base-from")) return params.get("by") ?? "time";
    const [likeliest] = comparableKeys(catalogue);
    return likeliest && !params.has("device") ? `${likeliest}=` : "time";
}

/** The selection that the base's parameters make. @param {URLSearchParams} query */
function baseOf(query) {
    const keyOf = (/** @type {string} */ label) => label.split("=")[0];
    const labels = [...query.getAll("label"), ...query.getAll("base-label")];
    const range = query.has("base-from") || query.has("base-to") ? "base-" : "";
    return changed(only(query, SELECTION), {
        label: [...new Map(labels.map((label) => [keyOf(label), label])).values()],
        device: query.has("base-rest") ? null : query.get("base-device") ?? query.get("device"),
        from: query.get(`${range}from`),
        to: query.get(`${range}to`),
    });
}

/** @param {View} view @param {string} by @param {Mode} mode @param {Record<string, string[]>} choices */
function drawFilters(view, by, mode, choices) {
    const key = by.endsWith("=") ? by.slice(0, -1) : undefined;
    /** @type {[string, string][]} */
    const keys = comparableKeys(view.catalogue).map((name) => [`${name}=`, name]);
    const cleared = {
        ...Object.fromEntries(BASE.map((name) => [name, null])),
        label: view.params.getAll("label").filter((label) => !key || !label.startsWith(by)),
        ...(by === "device" && { device: null }),
    };
    const ranges = view.params.has("base-from") &&
        { from: view.params.get("base-from"), to: view.params.get("base-to"),
            "base-from": view.params.get("from"), "base-to": view.params.get("to") };
    const modes = menu([...keys, ["device", "devices"], ["rest", "one with the rest"], ["time", "time ranges"]], by,
        (value) => choose({ ...cleared, by: value }));
    view.setFilters(
        el("div", "sides", field("Compare", modes), ...mode.controls,
            mode.swapped && button("Swap", () => choose({ ...ranges, ...mode.swapped }))),
        field("Per", menu([["", "second"], "packet", "run"], view.params.get("per") ?? "", (per) => choose({ per }))),
        ...(by === "time" ? [] : rangeFilter(view)),
        by !== "time" && ranges && el("span", "pair",
            timeField("Before, from", "base-from", ranges.from ?? ""), timeField("until", "base-to", ranges.to ?? "")),
        by !== "device" && by !== "rest" &&
            deviceField(view, "Device", "device", view.params.get("device") ?? ""),
        ...labelFilter(view, key),
        ...sampleFilters(view, choices));
}

/** @param {View} view */
export async function compareView(view) {
    const { params, catalogue, defaults } = view;
    const by = modeOf(view);
    const mode = by.endsWith("=") ? byLabel(view, by.slice(0, -1))
        : ({ device: byDevice, rest: byRest }[by] ?? byTime)(view);
    /** @type {Record<string, string[]>} */
    const choices = {};
    drawFilters(view, by, mode, choices);
    Object.assign(defaults, { ...mode.sides, ...defaults });
    if (by !== "time" && by !== "rest" && !params.get("from") && !params.get("to")) {
        // Each side has its own latest hour, since the old firmware may have left the fleet.
        const sides = changed(params, mode.sides);
        defaults.from = latestHour(catalogue, sides);
        defaults["base-from"] = latestHour(catalogue, baseOf(sides));
    }
    const query = only(changed(params, defaults), [...SELECTION, ...BASE, ...SAMPLES, "per"]);
    const flame = await askFlame("diff", query, view.signal);
    Object.assign(choices, flame.choices);
    noticeLosses(view, baseOf(query), `Incomplete data in ${mode.names[1]}`);
    noticeLosses(view, query, `Incomplete data in ${mode.names[0]}`);
    [query, baseOf(query)].forEach((own, side) =>
        noticeSide(view, flame.sides[side], own, `The side of ${mode.names[side]}`));

    const silent = mode.names.filter((_, side) => !flame.sides[side].device_ns);
    const samples = flame.sides[0].samples + flame.sides[1].samples;
    if (silent.length) {
        const advice = `There are no samples ${flame.event && `of ${flame.event} `}from ${silent.join(" or ")}. ` +
            "Choose other sides above, or give the agents a label to compare by, as in ";
        const state = by === "time" ? nothingInRange : nothing;
        return fill(view.content, state("Nothing to compare", advice, code("--label firmware=4.2"), "."));
    }
    const packetless = mode.names.filter((_, side) => flame.sides[side].units === 0);
    if (packetless.length) {
        const cause = `No ${flame.per} was counted in ${packetless[0]}.`;
        return fill(view.content, nothingInRange("Nothing to divide by", cause));
    }
    if (!samples) return fill(view.content, nothingInRange("No sample matches", "Both sides were idle."));
    for (const name of query.has("base-from") ? ["to", "base-to"] : ["to"]) {
        if (flame.until && !(parseTime(query.get(name) ?? "") < secondsOf(flame.until))) defaults[name] = flame.until;
    }
    const tools = [downloads("diff", answersIn("diff", changed(query, defaults), ["html", "svg", "folded"]))];
    fill(view.content, ...differenceCards(flame, mode.names, view.signal, tools));
}
