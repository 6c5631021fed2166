// A flame graph in a file of its own, whose data is in the document.
import { differenceCards } from "./difference.js";
import { el, empty, fill } from "./dom.js";
import { plural } from "./format.js";
import { stackCards } from "./stacks.js";

/** @type {[import("./api.js").Flame, {notes: string}]} */
const [flame, { notes }] = JSON.parse(document.getElementById("data")?.textContent ?? "");
const dropped = flame.sides.reduce((sum, side) => sum + (side.samples_dropped ?? 0), 0);
const notices = [...notes.split("\n"), dropped > 0 && `${plural(dropped, "sample was", "samples were")} dropped.`];

let leave = new AbortController();

/** @param {AbortSignal} signal */
function cards(signal) {
    if (!flame.sides.some(({ weight }) => weight)) return [empty("No sample matches")];
    if (flame.sides.length === 1) return stackCards(flame, signal, []);
    return differenceCards(flame, ["the selection", "the base"], signal, []);
}

function show() {
    leave.abort();
    leave = new AbortController();
    fill(/** @type {HTMLElement} */ (document.querySelector("main")),
        ...notices.map((text) => text && el("p", "notice", text)), ...cards(leave.signal));
}

addEventListener("hashchange", show);
show();
