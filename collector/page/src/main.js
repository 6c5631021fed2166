// The frame around the views. It shows the one that the URL names, afresh whenever that changes.
import { forgetCatalogue, latestHour, loadCatalogue, parseTime } from "./catalogue.js";
import { button, el, empty, fill, link } from "./dom.js";
import { noDevices } from "./filters.js";
import { timestamp } from "./format.js";
import { SELECTION, changed, current, elsewhere, here, only } from "./route.js";
import { forgetToken, token } from "./token.js";
import { bpfView } from "./views/bpf.js";
import { branchesView } from "./views/branches.js";
import { compareView } from "./views/compare.js";
import { countersView } from "./views/counters.js";
import { fleetView } from "./views/fleet.js";
import { memoryView } from "./views/memory.js";
import { networkView } from "./views/network.js";
import { profileView } from "./views/profile.js";

/**
 * What a view is given. It fills the three elements.
 * @typedef {object} View
 * @property {URLSearchParams} params
 * @property {URLSearchParams} selection the devices and the range, with its default filled in
 * @property {import("./catalogue.js").Catalogue} catalogue
 * @property {AbortSignal} signal for when the view is left
 * @property {(work: Promise<unknown>) => void} meanwhile for a part that may come later, or fail alone
 * @property {import("./route.js").Changes} defaults what the view chose, for a link that shows the same later
 * @property {HTMLElement} filters
 * @property {HTMLElement} notices
 * @property {HTMLElement} content
 */

/** @type {Map<string, [string, (view: View) => Promise<unknown>]>} */
const VIEWS = new Map([
    ["fleet", ["Fleet", fleetView]],
    ["profile", ["Profile", profileView]],
    ["compare", ["Compare", compareView]],
    ["network", ["Network", networkView]],
    ["memory", ["Memory", memoryView]],
    ["counters", ["Counters", countersView]],
    ["bpf", ["BPF", bpfView]],
    ["branches", ["Branches", branchesView]],
]);

const header = el("header", "top");
const main = el("main", "");
let leave = new AbortController();

/** A link with every time fixed. @param {import("./route.js").Changes} defaults */
async function share(defaults) {
    const params = changed(current().params, defaults);
    /** @type {import("./route.js").Changes} */
    const times = {};
    for (const side of params.has("base-from") ? ["", "base-"] : [""]) {
        for (const name of [`${side}from`, `${side}to`]) {
            const seconds = parseTime(params.get(name) ?? (name.endsWith("to") ? "now" : ""));
            if (!Number.isNaN(seconds)) times[name] = timestamp(seconds);
        }
    }
    const url = new URL(here({ ...defaults, ...times }), location.href).href;
    try {
        await navigator.clipboard.writeText(url);
        return true;
    } catch {
        prompt("Copy this link:", url); // a page on plain HTTP has no clipboard
        return false;
    }
}

/** @param {string} name @param {import("./route.js").Changes} defaults */
function drawHeader(name, defaults) {
    const tabs = [...VIEWS].map(([view, [title]]) =>
        el("a", { href: elsewhere(view), ariaCurrent: view === name ? "page" : null }, title));
    const copy = button("Copy link", async () => fill(copy, (await share(defaults)) ? "Copied" : "Copy link"));
    const signOut = () => {
        forgetToken();
        refresh();
    };
    fill(header,
        el("a", { className: "brand", href: "#/fleet" }, el("img", { src: "page/icon.svg", alt: "" }), "perfmote"),
        el("nav", "", ...tabs),
        el("div", "tools", copy, button("Refresh", refresh), token() && button("Sign out", signOut)));
}

async function show() {
    leave.abort();
    const { signal } = (leave = new AbortController());
    const { view: name, params } = current();
    const [title, draw] = VIEWS.get(name) ?? [];
    const [filters, notices, content] = ["filters", "notices", "content"].map((part) => el("div", part));
    /** @type {import("./route.js").Changes} */
    const defaults = {};
    /** @type {Promise<unknown>[]} */
    const pending = [];
    /** @param {Promise<unknown>} work */
    const meanwhile = (work) => pending.push(work.catch((error) => {
        if (!notices.textContent?.includes(error.message)) notices.append(el("p", "notice bad", error.message));
    }));

    document.title = `${title ?? "Not found"} · perfmote`;
    drawHeader(name, defaults);
    fill(main, filters, notices, content).ariaBusy = "true";
    meanwhile(loadCatalogue(signal).then((catalogue) => {
        signal.throwIfAborted();
        drawHeader(name, defaults);
        if (!draw) return fill(content, empty("There is no such view", link("#/fleet", "Go to the fleet")));
        if (!catalogue.devices.length) return fill(content, noDevices());
        if (!params.get("from") && !params.get("to")) defaults.from = latestHour(catalogue, params);
        const selection = changed(only(params, SELECTION), defaults);
        return draw({ params, selection, catalogue, signal, meanwhile, defaults, filters, notices, content });
    }));
    for (const work of pending) await work;
    if (!signal.aborted) main.ariaBusy = "false";
}

function refresh() {
    forgetCatalogue();
    show();
}

document.body.append(header, main, el("footer", "", "Times are in UTC. ", link("page/licences.txt", "Licences")));
addEventListener("hashchange", show);
show();
