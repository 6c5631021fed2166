// Asks the collector. docs/openapi.yaml describes the answers; the types here have the fields that the page uses.
import { changed } from "./route.js";
import { askForToken, token } from "./token.js";

/**
 * @typedef {import("./format.js").Unit} Unit
 * @typedef {{device: string, labels: Record<string, string>, arch: string, kernel: string, agent_version: string,
 *     limitations: string[], last_seen: string, time_uncertain: boolean}} Device
 * @typedef {{key: string, value: string, devices: number, last_seen: string}} Label
 * @typedef {{samples_seen: number, samples_dropped: number, batches_missing: number, runs_unclean: number,
 *     runs_silent: number}} Lost
 * @typedef {Lost & {device: string, event?: string, unit?: Unit, load?: number, device_ns?: number}} Load
 * @typedef {{value: string, devices: number, last_seen?: string, event?: string, unit?: Unit, load?: number}} Group
 * @typedef {{device: string, function: string, load: number, typical_load: number, unit: Unit, share: number,
 *     typical_share: number, device_load: number, typical_device_load: number}} Outlier
 * @typedef {Lost & {devices: number, devices_with_losses: number, dropped: Record<string, number>,
 *     events_dropped: number, streams: Record<string, {samples_dropped: number}>}} Losses
 * @typedef {{time: string, span_ns: number, device_ns: number, event: string, unit: Unit, user: number,
 *     kernel: number, softirq: number, irq: number, load: number, busiest?: number}} Step
 * @typedef {{device: string, time: string, state: string, reason: string | null, operator: string, duration_ns: number,
 *     frequency: number | null, waits: string | null, growth: string | null, also_sample: string | null,
 *     started?: string, ended?: string}} Order
 * @typedef {{device: string, time: string, span_ns: number, scope: string, subject: string, event?: string,
 *     metric?: string, pmu?: string, value: number, scaled?: number, per_run?: number, coverage: number,
 *     status?: string, gap_ns?: number, tag?: string, table?: string | null}} Counter
 * @typedef {{device: string, time: string, kind: string, id?: number, tag?: string, name?: string, type?: string,
 *     pid?: number, comm?: string, preexisting?: boolean, reconciled?: boolean, loaded?: string, hook?: string,
 *     interface?: string, process?: string | null, cgroup?: string | null, rss_bytes?: number | null,
 *     killed?: string,
 *     uid?: number | null, table?: string | null, watched_until?: string, cause?: string, from?: string, to?: string,
 *     span_ns?: number, largest?: {process: string, rss_bytes: number}[]}} AuditEvent
 * @typedef {{text: string, samples?: number}} Instruction
 * @typedef {{program: string, tag: string, table?: string, function: string, file: string | null,
 *     line: number | null, source: string | null, samples: number, share: number, lacks?: string,
 *     lines_missing?: boolean, spans?: {translated?: Instruction[], jited?: Instruction[]}[]}} Line
 * @typedef {{from: string, from_module: string, from_offset: number, to: string, to_module: string,
 *     to_offset: number, count: number, mispredicted: number, judged: number, cycles: number, timed: number,
 *     counters: Record<string, number>, saturated: Record<string, number>}} Branch
 * @typedef {{time: string, span_ns: number} & Partial<Record<string, number>>} Vitals
 * @typedef {{packets: number, bytes: number, per_second: number, ns_per_packet: number | null, samples?: number,
 *     cycles_per_packet?: number, stages: Record<string, number>, may_bypass_cpu: boolean,
 *     interfaces: Record<string, Record<string, number>>}} Packets
 * @typedef {{reason: string, count: number, per_second?: number, interface?: string, function?: string}} Drop
 * @typedef {{device: string, process?: string, pid?: number | null, cgroup?: string, load: number | null, unit?: Unit,
 *     rss_bytes: number | null, rss_growth_bytes: number | null, ended?: boolean}} Process
 * @typedef {{devices: Device, labels: Label, fleet: Load & Group, losses: Losses, timeline: Step, counters: Counter,
 *     events: AuditEvent, annotate: Line, branches: Branch, vitals: Vitals, packets: Packets, drops: Drop,
 *     processes: Process, orders: Order, outliers: Outlier}} Rows
 *
 * @typedef {{devices: number, device_ns: number, lost_ns: number, samples: number, weight: number,
 *     rate: number, covers_from?: string, covers_to?: string, units?: number, runs?: number, groups?: number,
 *     samples_dropped?: number}} Side
 * @typedef {{change?: number, low?: number, high?: number, significant?: boolean}} Interval
 * @typedef {{name: string, module: string, kind: "process" | "user" | "kernel" | "bpf", program?: string,
 *     self: number[], total: number[], samples: number[]} & Interval} Frame each has the selection, then the base
 * @typedef {{event: string, unit: Unit, per?: string, sides: Side[], frames: Frame[], nodes: number[][],
 *     nodes_omitted: number, choices: Record<string, string[]>, until?: string,
 *     programs: {name: string, tag: string, table: string | null, load: number}[]} & Interval} Flame
 */

/**
 * @param {string} kind
 * @param {URLSearchParams} params
 * @param {string | null} format null to post
 * @param {AbortSignal} [signal]
 */
async function ask(kind, params, format, signal) {
    for (;;) {
        const sent = token();
        const headers = sent ? { Authorization: `Bearer ${sent}` } : undefined;
        const options = { headers, signal, method: format ? "GET" : "POST" };
        const answer = await fetch(`api/v1/${kind}?${changed(params, { format })}`, options).catch(() => {
            throw new Error("The collector does not answer. Is it still running?");
        });
        if (answer.ok) return answer;
        const refusal = (await answer.text()).trim().slice(0, 500);
        if (answer.status !== 401 && (answer.status !== 403 || !format)) {
            throw new Error(`The collector answered ${answer.status}: ${refusal}`, { cause: answer.status });
        }
        if (sent === token()) await askForToken(refusal);
    }
}

/**
 * @template {keyof Rows} Kind
 * @param {Kind} kind
 * @param {URLSearchParams} params
 * @param {AbortSignal} [signal]
 * @returns {Promise<Rows[Kind][]>}
 */
export async function rows(kind, params, signal) {
    const text = await (await ask(kind, params, "json", signal)).text();
    return text.split("\n").filter(Boolean).map((line) => JSON.parse(line));
}

/**
 * @param {"profile" | "diff"} kind
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 * @returns {Promise<Flame>}
 */
export async function flame(kind, params, signal) {
    return (await ask(kind, params, "flame", signal)).json();
}

/** @param {URLSearchParams} params */
export const giveOrder = (params) => ask("order", params, null);

/**
 * For downloads that only the collector can write.
 * @param {"profile" | "diff"} kind
 * @param {URLSearchParams} params
 * @param {string[]} formats
 * @returns {import("./downloads.js").Makers}
 */
export const answersIn = (kind, params, formats) =>
    Object.fromEntries(formats.map((format) => [format, async () => (await ask(kind, params, format)).blob()]));
