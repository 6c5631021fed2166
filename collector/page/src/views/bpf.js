// BPF programs: when each was loaded, and where in its source the time went.
import { downloads, flame as askFlame, rows } from "../api.js";
import { devicesOf, lastHeard, parseTime } from "../catalogue.js";
import { card, code, el, empty, fill, link, meter } from "../dom.js";
import { nothing, selectionFilters } from "../filters.js";
import { clock, count, naturally, percent, plural, rate, secondsOf } from "../format.js";
import { noticeLosses } from "../notices.js";
import { changed, here } from "../route.js";
import { table } from "../table.js";

/**
 * @typedef {import("../api.js").AuditEvent} AuditEvent
 * @typedef {import("../api.js").Line} Line
 * @typedef {{load: AuditEvent, start: number, end: number, unloaded: boolean}} Life
 * @typedef {{name: string, type: string, lives: Life[], load: number}} Program
 */

const DEVICES_MAX = 20;
const BARS_MAX = 300;

/**
 * A life without an unload lasts until its box was last seen.
 * @param {AuditEvent[]} events
 * @param {import("../catalogue.js").Catalogue} catalogue
 */
function livesOf(events, catalogue) {
    const lastSeen = new Map(catalogue.devices.map((device) => [device.device, secondsOf(device.last_seen)]));
    /** @type {Map<string, Life>} */
    const open = new Map();
    const lives = [];
    for (const event of events) {
        const key = JSON.stringify([event.device, event.id]);
        const life = open.get(key);
        const time = secondsOf(event.time);
        if (event.kind === "bpf_unload" && life) {
            Object.assign(life, { end: time, unloaded: true });
            open.delete(key);
        } else if (event.kind === "bpf_load" && !(event.preexisting && life?.load.tag === event.tag)) {
            if (life) life.end = time; // the box has rebooted, and the id is in use again
            const end = Math.max(lastSeen.get(event.device) ?? time, time);
            lives.push({ load: event, start: time, end, unloaded: false });
            open.set(key, lives[lives.length - 1]);
        }
    }
    return lives;
}

/** The hottest first. @param {Life[]} lives @param {import("../api.js").Flame} flame */
function programsOf(lives, flame) {
    /** @type {Map<string, Program>} */
    const programs = new Map();
    for (const life of lives) {
        const name = life.load.name || life.load.tag || "(unknown)";
        const program = programs.get(name) ?? { name, type: life.load.type ?? "", lives: [], load: 0 };
        programs.set(name, program);
        program.lives.push(life);
    }
    const [side] = flame.sides;
    // A program's widest frame is its entry. The kernel may have cut its name in the record of its load.
    for (const { program: name, total } of flame.frames) {
        const program = name && (programs.get(name) ?? programs.get(name.slice(0, 15)));
        if (program) program.load = Math.max(program.load, (total[0] / side.weight) * side.rate);
    }
    return [...programs.values()].sort((a, b) => b.load - a.load || naturally(a.name, b.name));
}

/** @param {Program[]} programs @param {number[]} range @param {string} chosen @param {import("../api.js").Unit} unit */
function timeline(programs, [from, to], chosen, unit) {
    /** @param {number} time */
    const place = (time) => (100 * (Math.min(Math.max(time, from), to) - from)) / (to - from || 1);
    /** @param {Life} life */
    function bar({ load, start, end, unloaded }) {
        const found = load.preexisting || load.reconciled;
        const began = found ? "found loaded" : `loaded by ${load.comm ?? "an unknown process"}`;
        const ended = unloaded ? `unloaded at ${clock(end)}` : "no unload seen";
        const element = el("span", {
            className: unloaded ? "life" : "life open",
            title: `${load.device}, id ${load.id}: ${began} at ${clock(start)}; ${ended}`,
        });
        element.style.left = `${place(start)}%`;
        element.style.width = `${place(end) - place(start)}%`;
        return element;
    }
    return table([
        { title: "Program", kind: "nowrap", cell: ({ name }) =>
            name === chosen ? el("b", "", name) : link(here({ program: name }), name) },
        { title: "Type", kind: "quiet nowrap", cell: ({ type }) => type },
        { title: "Load", kind: "number", cell: ({ load }) => (load ? rate(load, unit) : "–") },
        { title: "Times loaded", kind: "number", cell: ({ lives }) => count(lives.length) },
        { title: `${clock(from)} to ${clock(to)}`, kind: "wide",
            cell: ({ lives }) => el("span", "lane", ...lives.slice(-BARS_MAX).map(bar)) },
    ], programs, { page: 8 }).element;
}

/** @param {Line} line */
function whyNoSource({ lacks, lines_missing }) {
    if (lines_missing)
        return "Its lines were left out: too many for the agent's --memory, or misplaced by the kernel";
    return lacks === "table" ? "Its table has not arrived yet" : "Loaded without line information";
}

/** With --bpf-code, a line opens to show its instructions. @param {Line} line */
function sourceCell(line) {
    const { source, spans = [] } = line;
    const text = source === null ? el("span", "quiet", whyNoSource(line)) : code(source);
    const listing = spans.flatMap(({ translated = [], jited = [] }) => [
        ...translated.map((instruction) => `         ${instruction.text}`),
        ...jited.map((instruction) => `${String(instruction.samples || "").padStart(7)}    ${instruction.text}`),
    ]);
    return listing.length ? el("details", "", el("summary", "", text), el("pre", "", listing.join("\n"))) : text;
}

/** @param {string} program @param {Line[]} lines @param {URLSearchParams} query */
function sourceCard(program, lines, query) {
    if (!lines.length) return empty(`No source for ${program}`, "Choose another program, or a wider range.");
    const hottest = lines[0].share;
    const samples = lines.reduce((sum, line) => sum + line.samples, 0);
    const place = (/** @type {Line} */ line) => `${line.table} ${line.file} ${line.line} ${line.function}`;
    const list = table([
        { title: "Share", kind: "number", key: (line) => line.samples,
            cell: (line) => line.samples > 0 && meter(line.share / hottest, percent(line.share), "grew") },
        { title: "Samples", kind: "number quiet", cell: (line) => line.samples > 0 && count(line.samples) },
        { title: "Function", kind: "nowrap", cell: (line) => line.function },
        { title: "Line", kind: "quiet nowrap", key: place,
            cell: (line) => line.file !== null && `${line.file.split("/").at(-1)}:${line.line}` },
        { title: "Source", kind: "wide source", cell: sourceCell },
    ], lines, { sort: lines.length > 100 ? "Share" : "Line", page: 100 });
    return card(el("span", "", `${lines[0].program} `, el("small", "", plural(samples, "sample"))),
        [downloads("annotate", query)], list.element);
}

/** @param {AuditEvent[]} events */
function trail(events) {
    /** @param {AuditEvent} event */
    const details = (event) => [
        event.kind === "bpf_gap" && "records were lost here",
        event.preexisting && "was there before the agent",
        event.reconciled && "found after a gap",
        event.hook && `${event.hook} on ${event.interface}`,
        event.comm && `by ${event.comm} (pid ${event.pid})`,
    ].filter(Boolean).join("; ");
    return table([
        { title: "Time", kind: "nowrap", key: ({ time }) => secondsOf(time),
            cell: ({ time }) => clock(secondsOf(time)) },
        { title: "Device", key: ({ device }) => device, cell: ({ device }) => device },
        { title: "Event", cell: ({ kind }) => el("span", kind === "bpf_gap" ? "warn" : "", kind.slice(4)) },
        { title: "Program", kind: "nowrap", key: ({ name }) => name ?? "", cell: ({ name, tag }) => name || tag },
        { title: "Id", kind: "number", cell: ({ id }) => String(id ?? "") },
        { title: "Details", kind: "wide quiet", cell: details },
    ], events, { sort: "Time", page: 10 }).element;
}

/** @param {import("../main.js").View} view */
export async function bpfView(view) {
    const { params, catalogue, signal } = view;
    fill(view.filters, ...selectionFilters(view));
    const devices = devicesOf(catalogue, params);
    const one = devices.length > DEVICES_MAX ? devices[0].device : params.get("device");
    const selection = changed(view.selection, { device: one });
    if (devices.length > DEVICES_MAX) {
        view.notices.append(el("p", "notice", `Loads and unloads are those of ${one}; choose another under Device. ` +
            `The source has the samples of all ${count(devices.length)} devices.`));
    }
    // A program that runs in the range may have been loaded long before it.
    const history = rows("events", changed(selection, { from: null }), signal).catch((error) =>
        error.cause === 422 ? rows("events", selection, signal) : Promise.reject(error));
    const [all, flame] = await Promise.all([history, askFlame("profile", selection, signal)]);
    noticeLosses(view);

    const events = all.filter(({ kind }) => kind.startsWith("bpf_"));
    const from = parseTime(selection.get("from") ?? "") || 0;
    const lives = livesOf(events, catalogue).filter(({ end }) => end >= from);
    const programs = programsOf(lives, flame);
    const program = params.get("program") ?? programs[0]?.name;
    if (!program) {
        return fill(view.content, nothing("No BPF program was loaded", "The agent records every load by itself. ",
            code("perfmote check"), " on a box says whether its kernel allows that."));
    }
    const to = parseTime(selection.get("to") ?? "") || lastHeard(catalogue, selection);
    const range = [Math.max(from, lives[0]?.start ?? from), to];
    const recent = events.filter(({ time }) => secondsOf(time) >= from);
    const source = el("div", "");
    fill(view.content,
        programs.length > 0 && card("Programs", [], timeline(programs, range, program, flame.unit)),
        source,
        recent.length > 0 && card("Audit trail", [downloads("events", selection)], trail(recent)));
    const query = changed(view.selection, { program });
    fill(source, sourceCard(program, await rows("annotate", query, signal), query));
}
