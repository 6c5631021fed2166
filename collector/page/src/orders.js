// Asks the selected boxes for a closer look, and shows how far each has got.
import { giveOrder, rows } from "./api.js";
import { button, card, el, field, fill, link, menu } from "./dom.js";
import { clock, duration, secondsOf, timestamp } from "./format.js";
import { refill } from "./refill.js";
import { changed, here, only } from "./route.js";
import { table } from "./table.js";

const POLL_MS = 2000;
const EVENTS = ["page-faults", "context-switches", "cache-misses", "branch-misses"];

/** @param {import("./api.js").Order} order */
function resultsCell(order) {
    const { device, started, ended } = order;
    /** @type {[string | null, string | null][]} */
    const parts = [
        [order.frequency ? `${order.frequency} Hz` : null, null],
        [order.waits && `waits of ${order.waits}`, "wait"],
        [order.growth && `growth of ${order.growth}`, "retained"],
        [order.also_sample, order.also_sample],
    ];
    const range = started &&
        { from: timestamp(secondsOf(started) + 0.4), to: ended && timestamp(secondsOf(ended) - 0.4) };
    return el("span", "actions", ...parts.map(([title, event]) =>
        title && (range ? link(here({ ...range, device, event, zoom: null }), title) : el("span", "", title))));
}

/** @param {URLSearchParams} boxes @param {() => void} given */
function orderForm(boxes, given) {
    const failure = el("span", { className: "bad", role: "status" });
    const text = (/** @type {string} */ placeholder) => el("input", { placeholder, autocomplete: "off" });
    const controls = {
        for: menu(["30s", "2m", "10m", "1h"], "2m", () => null),
        frequency: menu([["", "as it is"], ["499", "499 Hz"], ["997", "997 Hz"]], "499", () => null),
        waits: text("a process"),
        growth: text("a process"),
        "also-sample": menu([["", "none"], ...EVENTS], "", () => null),
    };
    const titles = ["For", "Rate", "Waits of", "Growth of", "Another event"];
    async function give() {
        failure.textContent = "";
        const wishes = Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value.trim()]));
        await giveOrder(changed(boxes, wishes)).then(given, (error) => (failure.textContent = error.message));
    }
    return el("div", "filters order", ...Object.values(controls).map((control, index) => field(titles[index], control)),
        button("Order", give), failure);
}

/** @param {import("./main.js").View} view */
export function ordersCard(view) {
    const boxes = only(view.selection, ["device", "label"]);
    const list = el("div", "");
    let timer = 0;
    async function show() {
        clearTimeout(timer);
        const orders = await rows("orders", changed(boxes, { from: "1d" }), view.signal);
        refill(list, orders.length > 0 && table([
            { title: "Given", cell: (order) => clock(secondsOf(order.time)) },
            { title: "Device", kind: "name", cell: (order) => order.device },
            { title: "State", cell: (order) => order.state },
            { title: "For", cell: (order) => duration(order.duration_ns / 1e9) },
            { title: "What", cell: resultsCell },
            { title: "By", kind: "quiet", cell: (order) => order.operator },
            { title: "Reason", kind: "wide quiet", cell: (order) => order.reason },
        ], orders.reverse(), { page: 10 }).element);
        const isOpen = orders.some(({ state }) => state === "waiting" || state === "running");
        if (isOpen) timer = window.setTimeout(refresh, POLL_MS);
    }
    const refresh = () => void view.meanwhile(show());
    view.signal.addEventListener("abort", () => clearTimeout(timer));
    refresh();
    const form = el("div", "");
    const open = () => fill(form, [...boxes].length ? orderForm(boxes, refresh)
        : el("p", "more", "Choose a device or a label first. Its agent needs --allow-orders."));
    return card("Orders", [button("Look closer", open)], form, list);
}
