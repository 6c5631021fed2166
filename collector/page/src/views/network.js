// What each packet costs, and which are dropped, for the selected boxes together.
import { rows } from "../api.js";
import { card, code, el, fill, link, meter } from "../dom.js";
import { downloads, jsonLines } from "../downloads.js";
import { nothing, outage, sampleFilters, selectionFilters } from "../filters.js";
import { bytes, count, nanoseconds, plural, short } from "../format.js";
import { noticeLosses } from "../notices.js";
import { changed, elsewhere, only } from "../route.js";
import { table } from "../table.js";

/** @param {import("../api.js").Packets} packets */
function costCard(packets) {
    const total = packets.ns_per_packet;
    const stages = Object.entries(packets.stages).filter(([, ns]) => ns > 0);
    const cycles = packets.cycles_per_packet ? `, ${count(Math.round(packets.cycles_per_packet))} cycles` : "";
    const received = `${plural(packets.packets, "packet")} received, ${short(packets.per_second)} a second per device`;
    const cost = total ? `${nanoseconds(total)}${cycles} for each packet ` : "No cost per packet ";
    return card(el("span", "", cost, el("small", "", received)),
        [link(elsewhere("compare", { per: "packet" }), "Compare per packet"),
            downloads("packets", { json: () => jsonLines([packets]) })],
        total ? table([
            { title: "Stage", kind: "name", cell: ([name]) => name },
            { title: `CPU time, from ${plural(packets.samples ?? 0, "sample")}`, kind: "number wide",
                key: ([, ns]) => ns, cell: ([, ns]) => meter(ns / total, nanoseconds(ns)) },
        ], stages.sort((a, b) => b[1] - a[1])).element : el("p", "quiet", packets.packets
            ? "No sample with names fell in the network path." : "No packet was received."));
}

/** @param {import("../api.js").Drop[]} drops */
function dropsCard(drops) {
    const list = table([
        { title: "Packets", kind: "number", key: (drop) => drop.count,
            cell: (drop) => meter(drop.count / drops[0].count, count(drop.count), "grew") },
        { title: "Reason", kind: "name", key: (drop) => drop.reason, cell: (drop) => drop.reason },
        { title: "Interface", key: (drop) => drop.interface ?? "", cell: (drop) => drop.interface ?? "–" },
        { title: "Function", kind: "wide", key: (drop) => drop.function ?? "",
            cell: (drop) => (drop.function ? code(drop.function) : "–") },
    ], drops, { sort: "Packets", page: 15 });
    return card("Drops", [list.downloads("drops")], drops.length ? list.element : el("p", "quiet", "None counted."));
}

/** @param {import("../api.js").Packets} packets */
function interfacesCard({ interfaces }) {
    /** @type {[string, string, (value: number) => string][]} */
    const counts = [["Received", "rx_packets", count], ["Bytes in", "rx_bytes", bytes],
        ["Sent", "tx_packets", count], ["Bytes out", "tx_bytes", bytes]];
    /** @type {import("../table.js").Column<string>[]} */
    const columns = counts.map(([title, key, format]) =>
        ({ title, kind: "number", key: (name) => interfaces[name][key],
            cell: (name) => format(interfaces[name][key]) }));
    const names = Object.keys(interfaces);
    return names.length > 0 && card("Interfaces", [], table(
        [{ title: "Interface", kind: "wide name", key: (name) => name, cell: (name) => name }, ...columns],
        names, { sort: "Received", page: 15 }).element);
}

/** @param {import("../main.js").View} view */
export async function networkView(view) {
    const pooled = changed(view.selection, { pooled: "yes" });
    const query = new URLSearchParams([...pooled, ...only(view.params, ["process"])]);
    view.setFilters(...selectionFilters(view), ...sampleFilters(view, {}, ["process"]));
    const [[packets], drops] =
        await Promise.all([rows("packets", query, view.signal), rows("drops", pooled, view.signal)]);
    const inOutage = noticeLosses(view);
    if (!packets && await inOutage) return fill(view.content, outage());
    if (!packets) {
        return fill(view.content, nothing("Packets were not counted",
            "That takes an agent from version 0.2, with room for it. ", code("perfmote plan"), " says if it has."));
    }
    if (packets.may_bypass_cpu) {
        view.notices.append(el("p", "notice", "Packets may bypass the CPU here, as with hardware offload. " +
            "Those that reach it then cost more than is shown."));
    }
    fill(view.content, costCard(packets), el("div", "grid", dropsCard(drops), interfacesCard(packets)));
}
