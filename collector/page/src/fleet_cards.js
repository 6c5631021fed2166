// What stands above the list of devices: the load under each value of a label, and the boxes that are odd.
import { rows } from "./api.js";
import { comparableKeys, lastHeard, parseTime } from "./catalogue.js";
import { card, code, el, field, fill, link, menu, meter } from "./dom.js";
import { ago, count, duration, measure, percent, rate, timestamp } from "./format.js";
import { changed, current, elsewhere, remember } from "./route.js";
import { table } from "./table.js";

/** @typedef {import("./api.js").Group} Group */

/** Outliers are sought in the end of the range, as far back as this much device time reaches. */
const OUTLIER_SECONDS = 100000;

/** @param {Group[]} groups @param {string} key */
function groupTable(groups, key) {
    const [{ event = "", unit = undefined } = {}] = groups.filter((group) => group.event)
        .sort((a, b) => b.devices - a.devices);
    const peak = groups.reduce((most, group) => Math.max(most, group.event === event ? group.load ?? 0 : 0), 0);
    const others = current().params.getAll("label").filter((label) => !label.startsWith(`${key}=`));
    const label = (/** @type {Group} */ group) => [...others, `${key}=${group.value}`];
    const range = current().params.has("listed") && { from: null };
    /** @param {Group} group */
    function loadCell({ load = 0, ...group }) {
        if (!group.unit) return "–";
        return group.event === event ? meter(load / peak, rate(load, group.unit))
            : `${rate(load, group.unit)} of ${group.event}`;
    }
    return table([
        { title: key, kind: "name",
            cell: (group) => link(elsewhere("profile", { ...range, label: label(group) }), group.value) },
        { title: "Devices", kind: "number", cell: (group) => count(group.devices) },
        { title: unit ? `Load (${measure(event, unit)})` : "Load", kind: "number half", cell: loadCell },
        { title: "Last run", kind: "quiet", cell: ({ last_seen }) => last_seen && ago(last_seen) },
        { title: "Change", kind: "wide", cell: (group) => {
            const before = groups[groups.indexOf(group) - 1];
            const changes = { ...range, label: label(group), "base-label": `${key}=${before?.value}` };
            return before && link(elsewhere("compare", changes), `Compare with ${before.value}`);
        } },
    ], groups, { page: 8 }).element;
}

/** @param {import("./main.js").View} view @param {URLSearchParams} selection */
export function groupsCard(view, selection) {
    const keys = comparableKeys(view.catalogue);
    const body = el("div", "");
    let wanted = view.params.get("group") ?? keys[0];
    /** @param {string} key */
    const show = (key) => view.meanwhile(rows("fleet", changed(selection, { by: (wanted = key) }), view.signal)
        .then((groups) => key === wanted && fill(body, groups.length > 0 && groupTable(groups, key))));
    if (!keys.length) return null;
    show(wanted);
    return card("Load by label", [field("Group by", menu(keys, wanted, (chosen) => {
        remember({ group: chosen });
        show(chosen);
    }))], body);
}

/** @param {import("./main.js").View} view @param {number} devices */
export function outliersCard(view, devices) {
    if (devices < 3) return null;
    const { selection } = view;
    const end = Math.min(parseTime(selection.get("to") ?? "") || Infinity, lastHeard(view.catalogue, selection));
    const start = Math.max(parseTime(selection.get("from") ?? "") || 0, end - Math.max(OUTLIER_SECONDS / devices, 15));
    const range = { from: timestamp(Math.floor(start)), to: selection.get("to") };
    const body = el("div", "");
    const answer = rows("outliers", changed(selection, range), view.signal);
    view.meanwhile(answer.then((odd) => fill(body, odd.length ? table([
        { title: "Device", kind: "name", cell: ({ device }) =>
            link(elsewhere("compare", { ...range, device, "base-rest": "yes" }), device) },
        { title: "Function", kind: "wide", cell: (line) => code(line.function) },
        { title: "Its load", kind: "number", cell: (line) => rate(line.load, line.unit) },
        { title: "On others", kind: "number", cell: (line) => rate(line.typical_load, line.unit) },
        { title: "Its share", kind: "number", cell: (line) => percent(line.share) },
        { title: "Usual share", kind: "number", cell: (line) => percent(line.typical_share) },
    ], odd, { page: 5 }).element : el("p", "more", "No box does something else than the others."))));
    return card(el("span", "", "Odd boxes ", el("small", "", `over ${duration(Math.max(end - start, 0))}`)), [], body);
}
