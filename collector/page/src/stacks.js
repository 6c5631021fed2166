// One profile's flame graph, and its table of functions.
import { card, el, meter } from "./dom.js";
import { flameCard, frameCell, legend, matches } from "./flame.js";
import { count, percent, plural, rate } from "./format.js";
import { current } from "./route.js";
import { table } from "./table.js";

/** Hue, saturation and lightness. */
const TINTS = { process: [220, 12, 84], user: [210, 72, 79], kernel: [32, 92, 73], bpf: [148, 52, 66] };

/** A function keeps its shade from one graph to the next. @param {import("./flame.js").Branch} branch */
function colour({ frame }) {
    const [hue, saturation, lightness] = TINTS[frame.kind];
    const hash = [...frame.name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 1009, 0);
    return `hsl(${hue} ${saturation}% ${lightness + (hash % 9) - 4}%)`;
}

/** @param {import("./api.js").Flame} flame @param {AbortSignal} signal @param {import("./dom.js").Child[]} tools */
export function stackCards(flame, signal, tools) {
    const [side] = flame.sides;
    const load = (/** @type {number} */ weight) => rate((weight / side.weight) * side.rate, flame.unit);
    const share = (/** @type {number} */ weight) => meter(weight / side.weight, percent(weight / side.weight));
    const functions = flame.frames.filter((frame) => frame.kind !== "process");
    const found = (/** @type {string} */ term) => functions.filter((frame) => matches(frame, term));
    const graph = flameCard(flame, {
        title: "Flame graph",
        tools: [legend([["process", "process"], ["user", "user"], ["kernel", "kernel"], ["bpf", "BPF"]]), ...tools],
        colour,
        describe: ({ value }) => `${percent(value / side.weight)} of the profile; load ${load(value)}`,
        searched: (term) => list.show(found(term)),
        signal,
    });
    const list = table([
        { title: "Self", kind: "number", key: (frame) => frame.self[0], cell: (frame) => share(frame.self[0]) },
        { title: "Total", kind: "number", key: (frame) => frame.total[0], cell: (frame) => share(frame.total[0]) },
        { title: "Own load", kind: "number", cell: (frame) => load(frame.self[0]) },
        { title: "Samples", kind: "number quiet", cell: (frame) => count(frame.samples[0]) },
        { title: "Function", kind: "wide name", key: (frame) => frame.name,
            cell: (frame) => frameCell(frame, graph.find) },
        { title: "Module", kind: "quiet", key: (frame) => frame.module, cell: (frame) => frame.module },
    ], found(current().params.get("search") ?? ""), { sort: "Self", page: 25 });
    const totals = `${plural(side.samples, "sample")} of ${flame.event} from ${plural(side.devices, "device")}`;
    return [
        graph.element,
        card(el("span", "", "Functions ", el("small", "", totals)), [list.downloads("functions", null)], list.element),
    ];
}
