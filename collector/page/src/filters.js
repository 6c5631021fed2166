// The controls above a view. Each one changes the URL, and the view follows.
import { button, code, el, empty, field, link, menu, textField } from "./dom.js";
import { SAMPLES, current, go, here } from "./route.js";
import { token } from "./token.js";

/** @typedef {import("./main.js").View} View */

export const EVER = "1970-01-01";

/** @type {[string, string][]} */
const RANGES = [
    ["", "Latest hour of data"],
    ["5m", "Last 5 minutes"],
    ["15m", "Last 15 minutes"],
    ["1h", "Last hour"],
    ["6h", "Last 6 hours"],
    ["24h", "Last day"],
    ["7d", "Last week"],
    [EVER, "All time"],
];

const TITLES = { process: "Process", pid: "PID", comm: "Thread", cgroup: "Cgroup", cpu: "CPU", event: "Event" };

/** @param {string} title @param {string} name @param {string} value */
export function timeField(title, name, value) {
    const control = textField(title, value, "now", () => [], (time) => go({ [name]: time.trim() }));
    control.classList.add("time");
    control.title = "A time in UTC, or a duration such as 2h for that long ago";
    return control;
}

/** @param {View} view */
export function rangeFilter({ params, selection }) {
    const [from, to] = [params.get("from") ?? "", params.get("to") ?? ""];
    const custom = to !== "" || !RANGES.some(([value]) => value === from);
    /** @param {string} value */
    const choose = (value) => go({
        ...(value === "custom" ? { from: selection.get("from"), to: "now" } : { from: value, to: null }),
        "base-from": null,
        "base-to": null,
        listed: null,
    });
    return [
        field("Time", menu([...RANGES, ["custom", "From, to…"]], custom ? "custom" : from, choose)),
        ...(custom ? [timeField("From", "from", from), timeField("To", "to", to)] : []),
    ];
}

/** @param {View} view @param {string} title @param {string} name @param {string} value */
export function deviceField({ catalogue }, title, name, value) {
    const names = () => catalogue.devices.map((device) => device.device);
    return textField(title, value, "all", names, (device) => go({ [name]: device }));
}

/** @param {View} view @param {string} [except] a key that the view has other controls for */
export function labelFilter({ params, catalogue }, except) {
    const chosen = params.getAll("label");
    const keyOf = (/** @type {string} */ label) => label.split("=")[0];
    const offered = () =>
        catalogue.labels.filter(({ key }) => key !== except).map(({ key, value }) => `${key}=${value}`);
    const chips = chosen.filter((label) => keyOf(label) !== except).map((label) => {
        const chip = button(`${label} ×`, () => go({ label: chosen.filter((other) => other !== label) }));
        return Object.assign(chip, { className: "chip", title: "Remove this filter" });
    });
    /** @param {string} label */
    const add = (label) => go({ label: [...chosen.filter((other) => keyOf(other) !== keyOf(label)), label] });
    return [textField("Label", "", "key=value", offered, add), ...chips];
}

/** @param {View} view */
export function selectionFilters(view) {
    const device = deviceField(view, "Device", "device", view.params.get("device") ?? "");
    return [...rangeFilter(view), device, ...labelFilter(view)];
}

/**
 * @param {View} view
 * @param {Record<string, string[]>} choices to suggest; the view fills them in when its answer comes
 * @param {string[]} names
 */
export function sampleFilters({ params }, choices, names = SAMPLES) {
    const applies = { pid: params.has("pid"), state: params.has("state") || params.get("event") === "wait" };
    return names.filter((name) => applies[/** @type {keyof applies} */ (name)] ?? true).map((name) => {
        const value = params.get(name) ?? "";
        const choose = (/** @type {string} */ chosen) => go({ [name]: chosen, zoom: null });
        if (name === "context") return field("Context", menu([["", "all"], "task", "softirq", "irq"], value, choose));
        if (name === "state") return field("State", menu([["", "all"], "sleeping", "disk", "runnable"], value, choose));
        const title = TITLES[/** @type {keyof TITLES} */ (name)];
        const control = textField(title, value, name === "event" ? "auto" : "all", () => choices[name] ?? [], choose);
        control.classList.add(name);
        return control;
    });
}

/**
 * An empty state that offers to clear the filters.
 * @param {string} title
 * @param {import("./dom.js").Child[]} advice
 */
export function nothingInRange(title, ...advice) {
    const names = ["device", "label", ...SAMPLES, "program"].filter((name) => current().params.has(name));
    const cleared = Object.fromEntries(names.map((name) => [name, null]));
    const state = empty(title, ...advice);
    state.append(el("p", "actions", names.length > 0 && link(here(cleared), "Clear the filters")));
    return state;
}

/**
 * One that also offers to widen the range.
 * @param {string} title
 * @param {import("./dom.js").Child[]} advice
 */
export function nothing(title, ...advice) {
    const state = nothingInRange(title, ...advice);
    const ever = link(here({ from: EVER, to: null, "base-from": null, "base-to": null }), "Show all time");
    if (current().params.get("from") !== EVER) state.lastElementChild?.prepend(ever);
    return state;
}

export const outage = () =>
    nothing("No data in this range", "It lies in an outage. Batches that a box has kept show here once they arrive.");

export function noDevices() {
    const url = new URL(".", location.href).href.replace(/\/$/, "");
    return empty("No box has reported yet", "Start an agent on one, and refresh in ten seconds:",
        el("pre", "", code(`perfmote run --collector ${url} --label firmware=4.2`)),
        token() && el("span", "", "It needs a token too: see the folder that ", code("init"), " wrote."));
}
