// The frame around the views. It shows the one that the URL names, afresh whenever that changes.
import { forgetCatalogue, latestHour, loadCatalogue, parseTime } from "./catalogue.js";
import { button, el, empty, fill, link } from "./dom.js";
import { noDevices } from "./filters.js";
import { timestamp } from "./format.js";
import { refill } from "./refill.js";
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
 * What a view is given. It fills the two elements.
 * @typedef {object} View
 * @property {URLSearchParams} params
 * @property {URLSearchParams} selection the devices and the range, with its default filled in
 * @property {import("./catalogue.js").Catalogue} catalogue
 * @property {AbortSignal} signal for when the view is left
 * @property {(work: Promise<unknown>) => void} meanwhile for a part that may come later, or fail alone
 * @property {import("./route.js").Changes} defaults what the view chose, for a link that shows the same later
 * @property {(...controls: import("./dom.js").Child[]) => void} setFilters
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
const filters = el("div", "filters");
const main = el("main", "");
const PATIENCE_MS = 10000;
let redrawHeader = () => {};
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
    const copy = button("Copy link", async ({ currentTarget }) =>
        fill(/** @type {Element} */ (currentTarget), (await share(defaults)) ? "Copied" : "Copy link"));
    const signOut = () => {
        forgetToken();
        refresh();
    };
    refill(header,
        el("a", { className: "brand", href: "#/fleet" }, el("img", { src: "page/icon.svg", alt: "" }), "perfmote"),
        el("nav", "", ...tabs),
        el("div", "tools", copy, button("Refresh", refresh), token() && button("Sign out", signOut)));
}

/**
 * Times such as 5m are fixed, so that each part of a view, and each download, is of one range.
 * @param {URLSearchParams} params
 */
function fixedTimes(params) {
    const relative = ["from", "to", "base-from", "base-to"]
        .filter((name) => /^(now|.*\d[a-z]+)$/.test(params.get(name) ?? "") && parseTime(params.get(name) ?? "") > 0);
    return Object.fromEntries(relative.map((name) => [name, timestamp(parseTime(params.get(name) ?? ""))]));
}

async function show() {
    leave.abort();
    const { signal } = (leave = new AbortController());
    const { view: name, params } = current();
    const [title, draw] = VIEWS.get(name) ?? [];
    const [notices, content] = [el("div", { className: "notices", ariaLive: "polite" }), el("div", "content")];
    /** @type {import("./route.js").Changes} */
    const defaults = fixedTimes(params);
    /** @type {Promise<unknown>[]} */
    const pending = [];
    /** @param {Promise<unknown>} work */
    const meanwhile = (work) => pending.push(work.catch((error) => {
        if (!notices.textContent?.includes(error.message)) notices.append(el("p", "notice bad", error.message));
    }));

    document.title = `${title ?? "Not found"} · perfmote`;
    (redrawHeader = () => drawHeader(name, defaults))();
    if (!filters.isConnected) main.append(filters);
    while (filters.nextSibling) filters.nextSibling.remove();
    filters.after(notices, content);
    main.ariaBusy = "true";
    const waiting = el("p", "notice", "The collector has not answered for ten seconds. It may be busy with a large " +
        "query, or hang. This page goes on waiting; a shorter range or Refresh may help.");
    const timer = setTimeout(() => document.querySelector("dialog") ?? notices.prepend(waiting), PATIENCE_MS);
    /** @type {View["setFilters"]} */
    const setFilters = (...controls) => void (signal.aborted || refill(filters, ...controls));
    meanwhile(loadCatalogue(signal).then((catalogue) => {
        signal.throwIfAborted();
        if (!draw || !catalogue.devices.length) setFilters();
        if (!draw) return fill(content, empty("There is no such view", link("#/fleet", "Go to the fleet")));
        if (!catalogue.devices.length) return fill(content, noDevices());
        if (!params.get("from") && !params.get("to")) defaults.from = latestHour(catalogue, params);
        const selection = changed(only(params, SELECTION), defaults);
        return draw({ params, selection, catalogue, signal, meanwhile, defaults, setFilters, notices, content });
    }));
    for (const work of pending) await work;
    clearTimeout(timer);
    waiting.remove();
    if (!signal.aborted) main.ariaBusy = "false";
}

function refresh() {
    forgetCatalogue();
    show();
}

document.body.append(header, main, el("footer", "", "Times are in UTC. ", link("page/licences.txt", "Licences")));
addEventListener("hashchange", show);
addEventListener("signedin", () => redrawHeader());
show();
