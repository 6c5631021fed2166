// What changed between the two sides of a flame graph, and what of that may be noise.
import { card, code, el, meter } from "./dom.js";
import { flameCard, frameCell, legend } from "./flame.js";
import { change, duration, measure, plural, rate } from "./format.js";
import { table } from "./table.js";

/**
 * @typedef {import("./api.js").Flame} Flame
 * @typedef {import("./api.js").Frame} Frame
 */

/** @param {number} share */
const signed = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}%`;

/** @param {Flame} flame @param {number} side @param {number} weight */
const rateOf = ({ sides }, side, weight) => (weight ? (weight / sides[side].weight) * sides[side].rate : 0);

/** @param {Flame} flame @param {number[]} weights */
const growth = (flame, [after, before]) => rateOf(flame, 0, after) - rateOf(flame, 1, before);

/** As `query diff` has it. @param {Flame} flame @param {Frame} frame */
const recordOf = (flame, { name, self, total, samples, ...rest }) => ({
    function: name, ...rest, event: flame.event, unit: flame.unit, per: flame.per,
    self_change: growth(flame, self), self: rateOf(flame, 0, self[0]), base_self: rateOf(flame, 1, self[1]),
    total_change: growth(flame, total), total: rateOf(flame, 0, total[0]), base_total: rateOf(flame, 1, total[1]),
    samples: samples[0], base_samples: samples[1],
});

/** @param {Flame} flame @param {string[]} names */
function verdict(flame, names) {
    const { sides, unit } = flame;
    const difference = sides[0].rate - sides[1].rate;
    const same = flame.significant === false || !difference;
    const sign = difference < 0 && !same ? -1 : 1;
    /** @param {boolean} process */
    const mover = (process) => flame.frames
        .filter(({ kind, significant }) => (process ? kind === "process" : kind !== "process" && significant !== false))
        .map((frame) => ({ name: frame.name, grown: growth(flame, process ? frame.total : frame.self) }))
        .sort((a, b) => sign * (b.grown - a.grown))
        .find(({ grown }) => sign * grown > 0);
    const [routine, process] = [mover(false), mover(true)];
    const cost = (/^(cores|ns_)/.test(unit) ? "CPU" : flame.event) + (flame.per ? ` for each ${flame.per}` : "");
    const ratio = sides[1].rate ? `${Math.abs((100 * difference) / sides[1].rate).toFixed(0)}% ` : "";
    /** @param {number} side */
    const figure = (side) => el("div", "figure",
        el("span", "quiet", names[side]),
        el("b", "", rate(sides[side].rate, unit)),
        el("small", "", `${plural(sides[side].devices, "device")}, ${duration(sides[side].device_ns / 1e9)}, ` +
            plural(sides[side].samples, "sample")));
    return el("section", "card verdict", figure(1), el("span", "arrow", "→"), figure(0), el("div", "",
        same ? el("h2", "", "No change in total beyond the noise") : el("h2", sign > 0 ? "grew" : "shrank",
            `${ratio}${sign > 0 ? "more" : "less"} ${cost} in ${names[0]}`),
        routine && el("p", "", `${sign > 0 ? "Grew" : "Shrank"} most: `,
            code(routine.name), ` (${change(routine.grown, unit)}${unit === "cores" ? " of a core" : ""})`,
            process && el("span", "", "; by process, ", code(process.name), ` (${change(process.grown, unit)})`), "."),
        flame.low !== undefined && flame.high !== undefined && el("p", "interval",
            `The 95% interval is ${signed(flame.low)} to ${signed(flame.high)}`,
            sides.some(({ runs, groups }) => (runs ?? groups ?? 0) > 1) ? "."
                : ", by the noise of sampling alone. One run a side cannot show how runs vary."),
        el("small", "", `Figures are ${measure(flame.event, unit, flame.per)}.`)));
}

/**
 * @param {Flame} flame
 * @param {string[]} names
 * @param {AbortSignal} signal
 * @param {import("./dom.js").Child[]} tools
 */
export function differenceCards(flame, names, signal, tools) {
    const { unit } = flame;
    const functions = flame.frames.filter(({ kind }) => kind !== "process");
    const most = functions.reduce((peak, frame) => Math.max(peak, Math.abs(growth(flame, frame.total))), 0);
    /** @param {number[]} weights */
    const changeCell = (weights, isNoise = false) => {
        const grown = growth(flame, weights);
        return meter(Math.abs(grown) / most, change(grown, unit), isNoise ? "noise" : grown > 0 ? "grew" : "shrank");
    };
    const graph = flameCard(flame, {
        title: `Stacks of ${names[0]}`,
        tools: [legend([["grew", "grew"], ["same", "the same"], ["shrank", "shrank"]]), ...tools],
        colour: ({ value, base }) => {
            const [after, before] = [rateOf(flame, 0, value), rateOf(flame, 1, base)];
            const strength = Math.abs(after - before) / Math.max(after, before);
            return `hsl(${after > before ? 4 : 214} ${Math.min(85, 400 * strength)}% ${91 - 23 * strength}%)`;
        },
        describe: ({ value, base }) => `${rate(rateOf(flame, 1, base), unit)} → ` +
            `${rate(rateOf(flame, 0, value), unit)} (${change(growth(flame, [value, base]), unit)})`,
        signal,
    });
    /** @param {string} title @param {number} side @returns {import("./table.js").Column<Frame>} */
    const own = (title, side) => ({ title, kind: "number", key: (frame) => frame.self[side],
        cell: (frame) => el("span", { title: plural(frame.samples[side], "sample") },
            rate(rateOf(flame, side, frame.self[side]), unit)) });
    const list = table([
        { title: "Own change", kind: "number", key: ({ self }) => Math.abs(growth(flame, self)),
            cell: ({ self, significant }) => changeCell(self, significant === false) },
        { title: "Give or take", kind: "number quiet", cell: ({ low, high, significant }) =>
            low !== undefined && high !== undefined &&
            `${rate(((high - low) / 2) * flame.sides[1].rate, unit)}${significant ? "" : ", noise"}` },
        own("Before", 1),
        own("After", 0),
        { title: "With callees", kind: "number", key: ({ total }) => growth(flame, total),
            cell: ({ total }) => changeCell(total) },
        { title: "Function", kind: "wide name", key: ({ name }) => name,
            cell: (frame) => frameCell(frame, graph.find) },
        { title: "Module", kind: "quiet", key: ({ module }) => module, cell: ({ module }) => module },
    ], functions, { sort: "Own change", page: 6 });
    return [
        verdict(flame, names),
        card("What changed most", [list.downloads("diff", (frame) => recordOf(flame, frame))], list.element),
        flame.sides[0].weight > 0 && graph.element,
    ];
}
