// Says when what a view shows is incomplete.
import { rows } from "./api.js";
import { el, link } from "./dom.js";
import { count, percent, plural } from "./format.js";
import { SELECTION, address, changed, only } from "./route.js";

/** @param {import("./api.js").Losses} losses */
function describe(losses) {
    const reasons = Object.entries(losses.dropped).map(([reason, samples]) => `${reason}: ${count(samples)}`);
    return [
        losses.samples_dropped && `${plural(losses.samples_dropped, "sample was", "samples were")} dropped, ` +
            `${percent(losses.samples_dropped / losses.samples_seen)} of all (${reasons.join(", ")}).`,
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
