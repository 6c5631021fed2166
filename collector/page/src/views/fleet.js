// Every device, and the load for each value of a label, which is where a comparison starts.
import { downloads, rows } from "../api.js";
import { card, el, field, fill, link, menu, meter } from "../dom.js";
import { EVER, selectionFilters, nothing } from "../filters.js";
import { ago, count, duration, measure, naturally, pairs, percent, plural, rate, secondsOf } from "../format.js";
import { noticeLosses } from "../notices.js";
import { changed, current, elsewhere, here, remember } from "../route.js";
import { table } from "../table.js";
import { comparableKeys } from "./compare.js";

/**
 * @typedef {import("../api.js").Load} Load
 * @typedef {import("../api.js").Device & {text: string, state?: Load}} Row
 * @typedef {{value: string, devices: number, loads: Load[], load: number}} Group
 */

const SILENT_SECONDS = 300;

/** Loads on different events cannot be compared, so each has its own scale. @param {Load[]} loads */
function peaks(loads) {
    /** @type {Map<string | undefined, number>} */
    const most = new Map();
    for (const { event, load = 0 } of loads) most.set(event, Math.max(most.get(event) ?? 0, load));
    return most;
}

/** @param {Load | undefined} state */
function lossesCell(state) {
    if (!state) return "–";
    const parts = [
        state.samples_dropped && `${percent(state.samples_dropped / state.samples_seen)} of samples`,
        state.batches_missing && plural(state.batches_missing, "batch", "batches"),
        state.runs_unclean && plural(state.runs_unclean, "unclean end"),
    ].filter(Boolean);
    return parts.length ? el("span", "warn", parts.join(", ")) : el("span", "quiet", "none");
}

/** @param {(event?: string) => number} peak @returns {import("../table.js").Column<Row>[]} */
const deviceColumns = (peak) => [
    { title: "Device", key: (row) => row.device,
        cell: (row) => link(elsewhere("profile", { device: row.device }), row.device) },
    { title: "Labels", kind: "wide", key: (row) => pairs(row.labels).join(),
        cell: (row) => el("span", "chips", ...pairs(row.labels).map((label) => {
            const labels = new Set([...current().params.getAll("label"), label]);
            return el("a", { className: "chip", href: here({ label: [...labels] }) }, label);
        })) },
    { title: "Last seen", kind: "nowrap", key: (row) => secondsOf(row.last_seen),
        cell: (row) => el("span", {
            title: row.last_seen,
            className: Date.now() / 1000 - secondsOf(row.last_seen) > SILENT_SECONDS ? "warn" : "",
        }, ago(row.last_seen), row.time_uncertain && " (clock unsure)") },
    { title: "Load", kind: "number", key: ({ state }) => (state?.load ?? -1) / peak(state?.event),
        cell: ({ state }) => state?.load === undefined || !state.unit ? "–" : Object.assign(
            meter(state.load / peak(state.event), rate(state.load, state.unit)),
            { title: `${state.event}, over ${duration((state.device_ns ?? 0) / 1e9)}` }) },
    { title: "Losses", cell: ({ state }) => lossesCell(state),
        key: ({ state }) => state
            ? state.samples_dropped / (state.samples_seen || 1) + (state.batches_missing + state.runs_unclean) / 1e9
            : -1 },
    { title: "Lacks", key: (row) => row.limitations.length,
        cell: (row) => el("span", { className: "quiet", title: "`perfmote check` on the box gives the remedy" },
            row.limitations.join(", ") || "nothing") },
    { title: "System", kind: "quiet", key: (row) => `${row.arch} ${row.kernel}`,
        cell: (row) => el("span", { title: `agent ${row.agent_version}` }, `${row.arch} ${row.kernel}`) },
];

/** The loads on the event that most devices sample. @param {Row[]} devices */
function commonLoads(devices) {
    /** @type {Map<string, Load[]>} */
    const byEvent = new Map();
    for (const { state } of devices) {
        if (!state?.event) continue;
        if (!byEvent.has(state.event)) byEvent.set(state.event, []);
        byEvent.get(state.event)?.push(state);
    }
    return [...byEvent.values()].sort((a, b) => b.length - a.length)[0] ?? [];
}

/** @param {Row[]} devices @param {string} key */
function groupTable(devices, key) {
    const [{ event = "", unit = undefined } = {}] = commonLoads(devices);
    /** @type {Map<string, Group>} */
    const byValue = new Map();
    for (const { labels, state } of devices) {
        if (!Object.hasOwn(labels, key)) continue;
        const group = byValue.get(labels[key]) ?? { value: labels[key], devices: 0, loads: [], load: 0 };
        byValue.set(group.value, group);
        group.devices++;
        if (state?.event !== event) continue;
        group.loads.push(state);
        group.load += ((state.load ?? 0) - group.load) / group.loads.length;
    }
    const groups = [...byValue.values()].sort((a, b) => naturally(a.value, b.value));
    const peak = Math.max(...groups.map(({ load }) => load));
    const others = current().params.getAll("label").filter((label) => !label.startsWith(`${key}=`));
    const label = (/** @type {Group} */ group) => [...others, `${key}=${group.value}`];
    return table([
        { title: key, cell: (group) => link(elsewhere("profile", { label: label(group) }), group.value) },
        { title: "Devices", kind: "number", cell: (group) => count(group.devices) },
        { title: unit ? `Load (${measure(event, unit)})` : "Load", kind: "number half",
            cell: (group) => (unit && group.loads.length ? meter(group.load / peak, rate(group.load, unit)) : "–") },
        { title: "", kind: "wide", cell: (group) => {
            const before = groups[groups.indexOf(group) - 1];
            const changes = { label: label(group), "base-label": `${key}=${before?.value}` };
            return before && link(elsewhere("compare", changes), `Compare with ${before.value}`);
        } },
    ], groups, { page: 8 }).element;
}

/** @param {import("../main.js").View} view @param {Row[]} devices */
function groupCard(view, devices) {
    const keys = comparableKeys(view.catalogue);
    const body = el("div", "");
    /** @param {string} key */
    const show = (key) => fill(body, groupTable(devices, key));
    const key = view.params.get("group") ?? keys[0];
    if (!keys.length) return null;
    show(key);
    return card("Load by label", [field("Group by", menu(keys, key, (chosen) => {
        remember({ group: chosen });
        show(chosen);
    }))], body);
}

/** @param {import("../main.js").View} view */
export async function fleetView(view) {
    const { params, selection, signal } = view;
    fill(view.filters, ...selectionFilters(view));
    // A box that has gone silent is what an operator looks for, so only a chosen range hides it.
    const listed = changed(selection, { from: params.get("from") ?? EVER });
    const whole = !["device", "label", "from", "to"].some((name) => params.has(name));
    /** @type {Row[]} */
    const devices = (whole ? view.catalogue.devices : await rows("devices", listed, signal)).map((device) => ({
        ...device,
        text: [device.device, ...pairs(device.labels), ...device.limitations, device.arch, device.kernel]
            .join("\n").toLowerCase(),
    }));
    if (!devices.length) return fill(view.content, nothing("No device matches", "None reported in this range."));

    let most = peaks([]);
    const list = table(deviceColumns((event) => most.get(event) || 1), devices,
        { sort: params.get("sort") ?? "Load", sorted: (sort) => remember({ sort }) });
    const title = el("span", "");
    const box = el("input", { type: "search", placeholder: "Search devices", ariaLabel: "Search devices" });
    box.value = params.get("search") ?? "";
    function filter() {
        const words = box.value.toLowerCase().split(/\s+/);
        const found = devices.filter(({ text }) => words.every((word) => text.includes(word)));
        fill(title, found.length < devices.length && `${count(found.length)} of `, plural(devices.length, "device"));
        list.show(found);
    }
    box.oninput = () => {
        remember({ search: box.value });
        filter();
    };
    filter();
    const groups = el("div", "", groupCard(view, devices));
    fill(view.content, groups, card(title, [downloads("fleet", selection), box], list.element));

    const loads = await rows("fleet", selection, signal);
    const states = new Map(loads.map((state) => [state.device, state]));
    for (const device of devices) device.state = states.get(device.device);
    most = peaks(loads);
    filter();
    fill(groups, groupCard(view, devices));
    noticeLosses(view);
}
