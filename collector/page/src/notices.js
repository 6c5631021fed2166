// Says when what a view shows is incomplete.
import { rows } from "./api.js";
import { devicesOf, isSilent, parseTime } from "./catalogue.js";
import { el, link } from "./dom.js";
import { clock, count, duration, percent, plural, secondsOf } from "./format.js";
import { SELECTION, address, changed, only } from "./route.js";

/** @param {import("./api.js").Losses} losses */
function describe(losses) {
    const reasons = Object.entries(losses.dropped).map(([reason, samples]) => `${reason}: ${count(samples)}`);
    const events = Object.entries(losses.streams).map(([event, own]) => `${event}: ${count(own.samples_dropped)}`);
    return [
        losses.samples_dropped && `${plural(losses.samples_dropped, "sample was", "samples were")} dropped, ` +
            `${percent(losses.samples_dropped / losses.samples_seen)} of all (${reasons.join(", ")}).`,
        losses.samples_dropped && events.length && `On boxes that sample several events, ${events.join(", ")}.`,
        losses.batches_missing && `${plural(losses.batches_missing, "batch is", "batches are")} missing.`,
        losses.events_dropped && `${plural(losses.events_dropped, "audit event was", "audit events were")} dropped.`,
        losses.runs_unclean > losses.runs_silent &&
            `${plural(losses.runs_unclean - losses.runs_silent, "run")} ended without a closing batch.`,
    ].filter(Boolean).join(" ");
}

/**
 * A box that has gone quiet may be off, or only out of reach, so this says no more than that.
 * @param {import("./main.js").View} view
 * @param {URLSearchParams} selection
 * @param {import("./api.js").Losses} losses
 */
function describeSilence({ catalogue }, selection, losses) {
    const from = parseTime(selection.get("from") ?? "") || 0;
    const to = Math.min(parseTime(selection.get("to") ?? "now") || Infinity, Date.now() / 1000);
    const devices = devicesOf(catalogue, selection);
    const lastSeen = (/** @type {import("./api.js").Device} */ device) => secondsOf(device.last_seen);
    const isAlone = devices.length === 1 && (losses.runs_silent || !losses.devices);
    const silent = devices.filter((device) =>
        (isAlone ? lastSeen(device) < to : isSilent(device, to) && (lastSeen(device) >= from || !losses.devices)));
    const since = clock(silent.reduce((latest, device) => Math.max(latest, lastSeen(device)), 0));
    if (silent.length === 1) return `${silent[0].device} has been silent since ${since} UTC.`;
    if (silent.length) return `${plural(silent.length, "device")} are silent, the last of them since ${since} UTC.`;
    if (losses.runs_silent) return `${plural(losses.runs_silent, "device has", "devices have")} gone silent.`;
    return !losses.devices && devices.length ? "No batch covers this range: no agent ran, or none was heard." : "";
}

/**
 * The view need not wait for it. It gives whether the range lies in an outage.
 * @param {import("./main.js").View} view
 * @param {URLSearchParams} params
 */
export function noticeLosses(view, params = view.selection, subject = "Incomplete data") {
    const selection = only(params, SELECTION);
    const work = rows("losses", selection, view.signal).then(([losses]) => {
        const [text, silence] = [describe(losses), describeSilence(view, selection, losses)];
        const devices = text && link(address("fleet", changed(selection, { sort: "Losses" })),
            `See ${plural(losses.devices_with_losses, "device")}`);
        if (text || silence) {
            view.notices.append(el("p", "notice", el("b", "", `${subject}. `), `${silence} ${text} `, devices));
        }
        return losses.samples_seen === losses.samples_dropped && Boolean(losses.batches_missing || silence);
    });
    view.meanwhile(work);
    return work.catch(() => false);
}

/** Any range is widened by a batch or two, which is not worth a notice. */
const WIDENED_SHARE = 0.1;

/**
 * Says what else bears on the figures of one side of a flame graph.
 * @param {import("./main.js").View} view
 * @param {import("./api.js").Side} side
 * @param {URLSearchParams} params
 */
export function noticeSide(view, side, params = view.selection, subject = "This") {
    if (side.lost_ns) {
        view.notices.append(el("p", "notice", `${subject} has ${duration(side.lost_ns / 1e9)} of CPU time ` +
            "whose samples were lost. That time is credited to the stacks sampled just before each loss."));
    }
    if (!side.covers_from || !side.covers_to) return;
    const [from, to] = [secondsOf(side.covers_from), secondsOf(side.covers_to)];
    const [askedFrom, askedTo] = ["from", "to"].map((name) => secondsOf(params.get(name) ?? ""));
    if (Math.max(askedFrom - from || 0, 0) + Math.max(to - askedTo || 0, 0) > WIDENED_SHARE * (to - from)) {
        view.notices.append(el("p", "notice",
            `${subject} covers ${clock(from)} to ${clock(to)} UTC, since batches and roll-ups count whole.`));
    }
}
