// Every device, and the load for each value of a label, which is where a comparison starts.
import { rows } from "../api.js";
import { isSilent } from "../catalogue.js";
import { card, el, fill, link, meter } from "../dom.js";
import { EVER, selectionFilters, nothing } from "../filters.js";
import { groupsCard, outliersCard } from "../fleet_cards.js";
import { ago, clock, count, duration, pairs, percent, plural, rate, secondsOf } from "../format.js";
import { noticeLosses } from "../notices.js";
import { changed, current, elsewhere, here, remember } from "../route.js";
import { table } from "../table.js";

/**
 * @typedef {import("../api.js").Load} Load
 * @typedef {import("../api.js").Device & {text: string, state?: Load}} Row
 */

/** Loads on different events cannot be compared, so each has its own scale. @param {Load[]} loads */
function peaks(loads) {
    /** @type {Map<string | undefined, number>} */
    const most = new Map();
    for (const { event, load = 0 } of loads) most.set(event, Math.max(most.get(event) ?? 0, load));
    return most;
}

/** @param {Row} row */
function lossesCell({ state, last_seen }) {
    if (!state) return el("span", "quiet", "no data");
    const unclean = state.runs_unclean - state.runs_silent;
    const parts = [
        state.samples_dropped && `${percent(state.samples_dropped / state.samples_seen)} of samples`,
        state.batches_missing && plural(state.batches_missing, "batch", "batches"),
        unclean && plural(unclean, "unclean end"),
        state.runs_silent && `silent since ${clock(secondsOf(last_seen))}`,
    ].filter(Boolean);
    return parts.length ? el("span", "warn", parts.join(", ")) : el("span", "quiet", state.event ? "none" : "no data");
}

/** @param {(event?: string) => number} peak @returns {import("../table.js").Column<Row>[]} */
const deviceColumns = (peak) => [
    { title: "Device", kind: "name", key: (row) => row.device,
        cell: (row) => link(elsewhere("profile", { device: row.device }), row.device) },
    { title: "Labels", kind: "wide", key: (row) => pairs(row.labels).join(),
        cell: (row) => el("span", "chips", ...pairs(row.labels).map((label) => {
            const labels = new Set([...current().params.getAll("label"), label]);
            return el("a", { className: "chip", href: here({ label: [...labels] }) }, label);
        })) },
    { title: "Last seen", kind: "nowrap", key: (row) => secondsOf(row.last_seen),
        cell: (row) => el("span", {
            title: row.last_seen,
            className: isSilent(row) ? "warn" : "",
        }, ago(row.last_seen), row.time_uncertain && " (clock unsure)") },
    { title: "Load", kind: "number", key: ({ state }) => (state?.load ?? -1) / peak(state?.event),
        cell: ({ state }) => state?.load === undefined || !state.unit ? "–" : Object.assign(
            meter(state.load / peak(state.event), rate(state.load, state.unit)),
            { title: `${state.event}, over ${duration((state.device_ns ?? 0) / 1e9)}` }) },
    { title: "Losses", cell: lossesCell,
        key: ({ state }) => state
            ? state.samples_dropped / (state.samples_seen || 1) + (state.batches_missing + state.runs_unclean) / 1e9
            : -1 },
    { title: "Lacks", key: (row) => row.limitations.length,
        cell: (row) => el("span", { className: "quiet", title: "`perfmote check` on the box gives the remedy" },
            row.limitations.join(", ") || "nothing") },
    { title: "System", kind: "quiet", key: (row) => `${row.arch} ${row.kernel}`,
        cell: (row) => el("span", { title: `agent ${row.agent_version}` }, `${row.arch} ${row.kernel}`) },
];

/** @param {import("../main.js").View} view */
export async function fleetView(view) {
    const { params, selection, signal } = view;
    view.setFilters(...selectionFilters(view));
    // A box that has gone silent is what an operator looks for, so only a chosen range hides it.
    // A copied link fixes the range, and says so with `listed`.
    const listsAll = !params.has("from") || params.has("listed");
    const listed = listsAll ? changed(selection, { from: EVER }) : selection;
    if (listsAll) view.defaults.listed = "all";
    const whole = !["device", "label", "from", "to"].some((name) => params.has(name));
    /** @type {Row[]} */
    const devices = (whole ? view.catalogue.devices : await rows("devices", listed, signal)).map((device) => ({
        ...device,
        text: [device.device, ...pairs(device.labels), ...device.limitations, device.arch, device.kernel]
            .join("\n").toLowerCase(),
    }));
    noticeLosses(view);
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
    const saving = list.downloads("fleet", (row) => ({ ...row.state, ...row, state: undefined, text: undefined }));
    fill(view.content, groupsCard(view, listed), outliersCard(view, devices.length),
        card(title, [saving, box], list.element));

    const loads = await rows("fleet", selection, signal);
    const states = new Map(loads.map((state) => [state.device, state]));
    for (const device of devices) device.state = states.get(device.device);
    most = peaks(loads);
    filter();
}
