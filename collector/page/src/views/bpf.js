// BPF programs: when each was loaded, and where in its source the time went.
import { flame as askFlame, rows } from "../api.js";
import { WHOLE_RANGE, devicesOf, lastHeard, parseTime } from "../catalogue.js";
import { card, code, el, empty, fill, link, meter } from "../dom.js";
import { nothing, outage, selectionFilters } from "../filters.js";
import { clock, count, nanoseconds, percent, plural, rate, secondsOf } from "../format.js";
import { noticeLosses } from "../notices.js";
import { livesOf, programsOf } from "../programs.js";
import { changed, here } from "../route.js";
import { table } from "../table.js";

/**
 * @typedef {import("../api.js").AuditEvent} AuditEvent
 * @typedef {import("../api.js").Line} Line
 * @typedef {import("../programs.js").Life} Life
 * @typedef {import("../programs.js").Program} Program
 */

const DEVICES_MAX = 20;
const BARS_MAX = 300;

/**
 * @param {import("../catalogue.js").Catalogue} catalogue
 * @param {Program[]} programs
 * @param {number[]} range
 * @param {string} chosen
 * @param {import("../api.js").Unit} unit
 */
function timeline(catalogue, programs, [from, to], chosen, unit) {
    const lastSeen = new Map(catalogue.devices.map((device) => [device.device, secondsOf(device.last_seen)]));
    /** @param {number} time */
    const place = (time) => (100 * (Math.min(Math.max(time, from), to) - from)) / (to - from || 1);
    /** @param {Life} life */
    function bar({ load, start, end, unloaded }) {
        const found = (load.preexisting || load.reconciled) && !load.loaded;
        const began = found ? "found loaded" : `loaded by ${load.comm ?? "an unknown process"}`;
        const ended = unloaded ? `unloaded at ${clock(end)}` : `last seen at ${clock(end)}`;
        const element = el("span", {
            className: unloaded || end < (lastSeen.get(load.device) ?? 0) - 2 ? "life" : "life open",
            title: `${load.device}, id ${load.id}: ${began} at ${clock(start)}; ${ended}`,
        });
        element.style.left = `${place(start)}%`;
        element.style.width = `${place(end) - place(start)}%`;
        return element;
    }
    return table([
        { title: "Program", kind: "name", cell: ({ id, title }) =>
            id === chosen ? el("b", "", title) : link(here({ program: id }), title) },
        { title: "Tag", kind: "quiet", cell: ({ tag }) => tag },
        { title: "Type", kind: "quiet nowrap", cell: ({ type }) => type },
        { title: "Load", kind: "number", cell: ({ load }) => (load ? rate(load, unit) : "–") },
        { title: "Runs", kind: "number", cell: ({ runs }) => (runs ? count(runs) : "–") },
        { title: "Each run", kind: "number",
            cell: ({ runs, runNs }) => (runs && runNs ? nanoseconds(runNs / runs) : "–") },
        { title: "Loads", kind: "number", cell: ({ lives }) => (lives.length ? count(lives.length) : "–") },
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

/** @param {string} program @param {Line[]} lines */
function sourceCard(program, lines) {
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
    return card(el("span", "", `${program} `, el("small", "", plural(samples, "sample"))),
        [list.downloads("annotate")], list.element);
}

/** @param {AuditEvent[]} events */
function trail(events) {
    /** @param {AuditEvent} event */
    const details = (event) => [
        event.kind === "bpf_gap" && "records were lost here",
        event.preexisting && "was there before the agent",
        event.reconciled && "found after a gap",
        event.loaded && `loaded at ${clock(secondsOf(event.loaded))}`,
        event.hook && `${event.hook} on ${event.interface}`,
        event.comm && `by ${event.comm} (pid ${event.pid})`,
        typeof event.uid === "number" && `uid ${event.uid}`,
        event.cgroup && `cgroup ${event.cgroup}`,
    ].filter(Boolean).join("; ");
    // Their order is the collector's, whose times are finer than a Date's.
    const positions = new Map(events.map((event, position) => [event, position]));
    const list = table([
        { title: "Time", key: (event) => positions.get(event) ?? 0,
            cell: ({ time }) => time.slice(0, 23).replace("T", " ") },
        { title: "Device", key: ({ device }) => device, cell: ({ device }) => device },
        { title: "Event", cell: ({ kind }) => el("span", kind === "bpf_gap" ? "warn" : "", kind.slice(4)) },
        { title: "Program", kind: "name", key: ({ name }) => name ?? "", cell: ({ name, tag }) => name || tag },
        { title: "Tag", kind: "quiet", cell: ({ tag }) => tag },
        { title: "Id", kind: "number", cell: ({ id }) => String(id ?? "") },
        { title: "Details", kind: "wide quiet", cell: details },
    ], events, { sort: "-Time", page: 10 });
    return card("Audit trail", [list.downloads("events")], list.element);
}

/** @param {import("../main.js").View} view */
export async function bpfView(view) {
    const { params, catalogue, signal } = view;
    view.setFilters(...selectionFilters(view));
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
    const [all, flame, counters] = await Promise.all([history, askFlame("profile", selection, signal),
        rows("counters", changed(selection, { scope: "bpf", step: WHOLE_RANGE }), signal)]);
    const inOutage = noticeLosses(view);

    const events = all.filter(({ kind }) => kind.startsWith("bpf_"));
    const from = parseTime(selection.get("from") ?? "") || 0;
    const lives = livesOf(events).filter(({ end }) => end >= from);
    const programs = programsOf(lives, flame, counters);
    const wanted = params.get("program");
    const chosen = programs.find(({ id, name, tag }) =>
        !wanted || [id, name, tag].includes(wanted) || (name.length === 15 && wanted.startsWith(name)));
    const program = chosen?.id ?? wanted;
    if (program === null) {
        return fill(view.content, await inOutage ? outage() : nothing("No BPF program was loaded",
            "The agent records every load by itself. ",
            code("perfmote check"), " on a box says if its kernel allows it."));
    }
    const to = parseTime(selection.get("to") ?? "") || lastHeard(catalogue, selection);
    const first = lives.reduce((least, { start }) => Math.min(least, start), lives.length ? to : 0);
    const range = [Math.max(from, first), to];
    const recent = events.filter(({ time }) => secondsOf(time) >= from);
    const source = el("div", "");
    fill(view.content,
        programs.length > 0 && card("Programs", [], timeline(catalogue, programs, range, program, flame.unit)),
        source, recent.length > 0 && trail(recent));
    const lines = program ? await rows("annotate", changed(view.selection, { program }), signal) : [];
    fill(source, sourceCard(chosen?.title ?? program, lines));
}
