// Which processes and cgroups take a box's memory, and whom the OOM killer has taken.
import { rows } from "../api.js";
import { card, el, fill, link } from "../dom.js";
import { nothing, selectionFilters } from "../filters.js";
import { bytes, clock, rate, secondsOf } from "../format.js";
import { noticeLosses } from "../notices.js";
import { changed, elsewhere } from "../route.js";
import { table } from "../table.js";

/** @typedef {import("../api.js").Process} Process */

/** @param {Process} line */
function subjectCell({ device, process, pid, cgroup }) {
    const name = process ?? cgroup ?? "";
    if (name === "[other]") return el("span", "quiet", "all others");
    return link(elsewhere("profile", { device, process, cgroup, pid: pid ? String(pid) : null }),
        name, pid ? el("span", "quiet", ` ${pid}`) : null);
}

/** @param {string} title @param {string} subject @param {Process[]} lines */
function sizesCard(title, subject, lines) {
    /** @param {number | null} size */
    const growth = (size) => (size === null ? "–" : `${size < 0 ? "−" : "+"}${bytes(Math.abs(size))}`);
    const list = table([
        { title: subject, kind: "wide name", key: (line) => line.process ?? line.cgroup ?? "", cell: subjectCell },
        { title: "Growth", kind: "number", key: (line) => line.rss_growth_bytes ?? -Infinity,
            cell: (line) => growth(line.rss_growth_bytes) },
        { title: "Resident", kind: "number", key: (line) => line.rss_bytes ?? -1,
            cell: ({ rss_bytes, ended }) => (rss_bytes === null ? "–" : bytes(rss_bytes) + (ended ? ", ended" : "")) },
        { title: "Load", kind: "number", key: (line) => line.load ?? -1,
            cell: (line) => (line.load === null || !line.unit ? "–" : rate(line.load, line.unit)) },
        { title: "Device", kind: "quiet", key: (line) => line.device, cell: (line) => line.device },
    ], lines, { page: 20 });
    return lines.length > 0 && card(title, [list.downloads("processes")], list.element);
}

/** @param {import("../api.js").AuditEvent[]} kills */
function killsCard(kills) {
    return kills.length > 0 && card("OOM kills", [], table([
        { title: "Victim", kind: "name",
            cell: (kill) => (kill.process ? `${kill.process} ${kill.pid}` : "not in the kernel's log") },
        { title: "Resident", kind: "number", cell: (kill) => (kill.rss_bytes ? bytes(kill.rss_bytes) : "–") },
        { title: "Time", cell: (kill) => clock(secondsOf(kill.killed ?? kill.time)) },
        { title: "Device", cell: (kill) => kill.device },
        { title: "Cgroup", cell: (kill) => kill.cgroup ?? "–" },
        { title: "The largest before it", kind: "wide quiet",
            cell: ({ largest }) => largest?.map((own) => `${own.process} ${bytes(own.rss_bytes)}`).join(", ") },
    ], kills.reverse(), { page: 10 }).element);
}

/** @param {import("../main.js").View} view */
export async function memoryView(view) {
    const { selection, signal } = view;
    const ofCgroups = changed(selection, { scope: "cgroup" });
    view.setFilters(...selectionFilters(view));
    const [processes, cgroups, events] = await Promise.all([
        rows("processes", selection, signal), rows("processes", ofCgroups, signal), rows("events", selection, signal),
    ]);
    noticeLosses(view);
    if (!processes.length) return fill(view.content, nothing("No process matches", "None reported in this range."));
    fill(view.content, killsCard(events.filter(({ kind }) => kind === "oom_kill")), el("div", "grid",
        sizesCard("Processes", "Process", processes), sizesCard("Cgroups", "Cgroup", cgroups)));
}
