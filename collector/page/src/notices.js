// Says when what a view shows is incomplete.
import { rows } from "./api.js";
import { el, link } from "./dom.js";
import { clock, count, duration, percent, plural, secondsOf } from "./format.js";
import { SELECTION, address, changed, only } from "./route.js";

/** @param {import("./api.js").Losses} losses */
function describe(losses) {
    const reasons = Object.entries(losses.dropped).map(([reason, samples]) => `${reason}: ${count(samples)}`);
    const events = Object.entries(losses.streams).map(([event, stream]) => `${event}: ${count(stream.samples_dropped)}`);
    return [
        losses.samples_dropped && `${plural(losses.samples_dropped, "sample was", "samples were")} dropped, ` +
            `${percent(losses.samples_dropped / losses.samples_seen)} of all (${reasons.join(", ")}).`,
        losses.samples_dropped && events.length && `On boxes that sample several events, ${events.join(", ")}.`,
        losses.batches_missing && `${plural(losses.batches_missing, "batch is", "batches are")} missing.`,
        losses.events_dropped && `${plural(losses.events_dropped, "audit event was", "audit events were")} dropped.`,
        losses.runs_unclean && `${plural(losses.runs_unclean, "run")} ended without a closing batch.`,
    ].filter(Boolean).join(" ");
}

/**
 * The view does not wait for it.
 * @param {import("./main.js").View} view
 * @param {URLSearchParams} params
 */
export function noticeLosses(view, params = view.selection, subject = "Incomplete data") {
    const selection = only(params, SELECTION);
    view.meanwhile(rows("losses", selection, view.signal).then(([losses]) => {
        const text = describe(losses);
        const devices = link(address("fleet", changed(selection, { sort: "Losses" })),
            `See ${plural(losses.devices_with_losses, "device")}`);
        if (text) view.notices.append(el("p", "notice", el("b", "", `${subject}. `), text, " ", devices));
    }));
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
