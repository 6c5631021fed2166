// The flame graph and the search box that it shares with a table of functions. The root is on top.
import flamegraph from "d3-flame-graph";
import { select } from "d3-selection";

import { button, card, el, fill, link, onWidth } from "./dom.js";
import { followKeys } from "./flame_keys.js";
import { percent } from "./format.js";
import { current, elsewhere, here, remember, step } from "./route.js";

/**
 * @typedef {import("./api.js").Frame} Frame
 * @typedef {{frame: Frame, value: number, base: number, children: Branch[]}} Branch
 * @typedef {import("d3-flame-graph").Cell<Branch>} Cell
 */

const HINT = "Click a frame to zoom in on it, or use the arrow keys and Enter.";
const MATCH = "#e879f9";

/** @param {import("./api.js").Flame} flame @returns {Branch} */
function grow({ sides, frames, nodes }) {
    /** @type {Frame} */
    const all = { name: "all", module: "", kind: "process", self: [], total: [], samples: [] };
    /** @type {Branch} */
    const root = { frame: all, value: sides[0].weight, base: sides[1]?.weight ?? 0, children: [] };
    /** @type {Branch[]} */
    const branches = [];
    for (const [parent, frame, value, base = 0] of nodes) {
        const branch = { frame: frames[frame], value, base, children: [] };
        branches.push(branch);
        if (value) (branches[parent] ?? root).children.push(branch);
    }
    for (const { children } of [root, ...branches]) children.sort((a, b) => b.value - a.value);
    return root;
}

/** @param {Frame} frame @param {string} term */
export const matches = (frame, term) => frame.name.toLowerCase().includes(term.toLowerCase());

/** The weight under frames that match. @param {Branch[]} branches @param {string} term @returns {number} */
function matched(branches, term) {
    return branches.reduce((sum, { frame, value, children }) =>
        sum + (matches(frame, term) ? value : matched(children, term)), 0);
}

/** The names from the root to a cell. @param {Cell} cell @returns {string[]} */
const pathOf = (cell) => (cell.parent ? [...pathOf(cell.parent), cell.data.frame.name] : []);

/** A function's cell in a table. @param {Frame} frame @param {(term: string) => void} search */
export function frameCell(frame, search) {
    return el("span", "frame-name",
        el("span", `kind ${frame.kind}`, frame.kind === "bpf" ? "BPF" : frame.kind),
        frame.kind === "process"
            ? link(here({ comm: frame.name, zoom: null }), frame.name)
            : Object.assign(button(frame.name, () => search(frame.name)), { title: "Find it in the flame graph" }),
        frame.program && !document.body.dataset.picture &&
            link(elsewhere("bpf", { program: frame.program }), "source"));
}

/** @param {[string, string][]} entries each a class and its meaning */
export const legend = (entries) =>
    el("span", "legend", ...entries.map(([kind, title]) => el("span", "", el("i", kind), title)));

/**
 * @param {import("./api.js").Flame} flame
 * @param {object} options
 * @param {string} options.title
 * @param {import("./dom.js").Child[]} options.tools
 * @param {(branch: Branch) => string} options.colour
 * @param {(branch: Branch) => string} options.describe
 * @param {(term: string) => void} [options.searched]
 * @param {AbortSignal} options.signal
 */
export function flameCard(flame, { title, tools, colour, describe, searched, signal }) {
    const { params } = current();
    const root = grow(flame);
    const graph = el("div", "flame");
    const status = el("p", "status");
    const box = el("input", { type: "search", placeholder: "Search functions", ariaLabel: "Search functions" });
    box.value = params.get("search") ?? "";
    let drawn = false;
    let summary = "";

    /** @type {import("d3-flame-graph").Chart<Branch>} */
    const chart = flamegraph();
    const reset = button("Reset zoom", () => chart.zoomTo(chart.findById(0)));
    reset.hidden = true;
    chart.inverted(true).cellHeight(19).minFrameSize(1).transitionDuration(0).resetHeightOnZoom(true)
        .getName(({ data }) => data.frame.name)
        .setColorMapper(({ data }) => (box.value && matches(data.frame, box.value) ? MATCH : colour(data)))
        .setLabelHandler(({ data }) => {
            const { name, kind, module } = data.frame;
            return `${name}${kind === "process" ? "" : ` (${kind}, ${module})`}: ${describe(data)}`;
        })
        .setDetailsHandler((label) => fill(status, label ?? summary))
        .onClick((cell) => {
            reset.hidden = !cell.parent;
            if (drawn) step({ zoom: pathOf(cell) });
            stopAt(cell);
        });
    const stopAt = followKeys(graph, chart, (label) => fill(status, label));

    function summarise() {
        const narrow = flame.nodes_omitted ? " Frames too narrow to draw are left out." : "";
        const share = box.value ? matched(root.children, box.value) / root.value : 0;
        summary = (box.value ? `${percent(share)} is in frames that match.` : HINT) + narrow;
        fill(status, summary);
    }

    /** @param {string} term */
    function search(term) {
        box.value = term;
        remember({ search: term });
        summarise();
        if (drawn) chart.update();
        searched?.(term);
    }

    onWidth(graph, signal, (width) => {
        chart.width(width);
        if (drawn) return chart.update();
        select(graph).datum(root).call(chart);
        const zoomed = params.getAll("zoom").reduce(
            (cell, name) => cell.children?.find((child) => child.data.frame.name === name) ?? cell, chart.findById(0));
        if (zoomed.parent) chart.zoomTo(zoomed);
        stopAt(zoomed);
        drawn = true;
    });
    box.oninput = () => search(box.value);
    summarise();
    const element = card(title, [reset, ...tools, box], status, graph);

    /** @param {string} term */
    function find(term) {
        search(term);
        element.scrollIntoView({ block: "nearest" });
    }

    return { element, find };
}
