// Which BPF programs there are, and when each was loaded.
import { naturally, secondsOf } from "./format.js";

/**
 * @typedef {import("./api.js").AuditEvent} AuditEvent
 * @typedef {{name?: string | null, tag?: string | null, table?: string | null}} Identity
 * @typedef {{load: AuditEvent, start: number, end: number, unloaded: boolean}} Life
 * @typedef {{id: string, name: string, tag: string, title: string, type: string, lives: Life[], load: number,
 *     runs?: number, runNs?: number}} Program
 */

/** What `program=` takes for just this one. A table's id covers the source too. @param {Identity} program */
export function idOf({ name, tag, table }) {
    if (table || !tag) return table ?? name ?? "";
    return `bpf_prog_${tag}${name && name !== tag ? `_${name}` : ""}`;
}

/** Titles by id, with as much as tells them apart. @param {Identity[]} programs */
export function titlesOf(programs) {
    /** @type {Map<string, Set<string>>} */
    const byName = new Map();
    const nameOf = (/** @type {Identity} */ { name, tag }) => name || tag || "(unknown)";
    for (const program of programs) {
        byName.set(nameOf(program), (byName.get(nameOf(program)) ?? new Set()).add(idOf(program)));
    }
    return new Map(programs.map((program) => [idOf(program), nameOf(program) +
        (byName.get(nameOf(program))?.size === 1 ? "" : ` (${(program.table ?? program.tag ?? "").slice(0, 8)})`)]));
}

/**
 * A life without an unload lasts for as long as an agent saw it there.
 * @param {AuditEvent[]} events
 */
export function livesOf(events) {
    /** @type {Map<string, Life>} */
    const open = new Map();
    const lives = [];
    for (const event of events) {
        const key = JSON.stringify([event.device, event.id]);
        const life = open.get(key);
        const time = secondsOf(event.time);
        const end = Math.max(secondsOf(event.watched_until ?? event.time), time);
        if (event.kind === "bpf_unload" && life) {
            Object.assign(life, { end: time, unloaded: true });
            open.delete(key);
        } else if (event.kind === "bpf_load") {
            const start = secondsOf(event.loaded ?? event.time);
            const isSame = event.preexisting && life && life.load.tag === event.tag &&
                (!event.loaded || start <= life.end);
            if (isSame) life.end = end;
            else lives.push({ load: event, start, end, unloaded: false });
            if (!isSame) open.set(key, lives[lives.length - 1]);
        }
    }
    return lives;
}

/**
 * The hottest first. A capture has samples of programs, and no loads.
 * @param {Life[]} lives
 * @param {import("./api.js").Flame} flame
 * @param {import("./api.js").Counter[]} counters
 */
export function programsOf(lives, flame, counters) {
    /** @type {Map<string, Program>} */
    const programs = new Map();
    const titles = titlesOf([...lives.map(({ load }) => load), ...flame.programs]);
    /** @param {Identity} identity */
    function find(identity) {
        const id = idOf(identity);
        const program = programs.get(id) ?? { id, name: identity.name ?? "", tag: identity.tag ?? "",
            title: titles.get(id) ?? "", type: "", lives: [], load: 0 };
        programs.set(id, program);
        return program;
    }
    for (const life of lives) Object.assign(find(life.load), { type: life.load.type ?? "" }).lives.push(life);
    for (const sampled of flame.programs) {
        // The kernel may have cut the name in the record of its load.
        const cut = { ...sampled, name: sampled.name.slice(0, 15) };
        find(programs.has(idOf(cut)) ? cut : sampled).load += sampled.load;
    }
    for (const line of counters) {
        const program = programs.get(idOf({ ...line, name: line.subject }));
        if (program && line.event === "runs") program.runs = (program.runs ?? 0) + line.value;
        if (program && line.event === "run-time") program.runNs = (program.runNs ?? 0) + (line.scaled ?? 0);
    }
    return [...programs.values()].sort((a, b) => b.load - a.load || naturally(a.title, b.title));
}
