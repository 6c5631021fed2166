// Hot and badly predicted branches, from boxes whose PMU records them.
import { rows } from "../api.js";
import { card, code, el, fill, meter } from "../dom.js";
import { nothing, outage, sampleFilters, selectionFilters } from "../filters.js";
import { count, pairs, percent, plural, short } from "../format.js";
import { noticeLosses } from "../notices.js";
import { only, remember } from "../route.js";
import { table } from "../table.js";

const FILTERS = ["comm", "cgroup", "cpu"];

/** @param {string} name @param {string} module @param {number} offset */
function place(name, module, offset) {
    const address = `${module}+0x${offset.toString(16)}`;
    return el("span", "", code(name), name !== address && el("small", "", ` ${address}`));
}

/** @param {import("../main.js").View} view */
export async function branchesView(view) {
    const query = new URLSearchParams([...view.selection, ...only(view.params, FILTERS)]);
    view.setFilters(...selectionFilters(view), ...sampleFilters(view, {}, FILTERS));
    const branches = await rows("branches", query, view.signal);
    const inOutage = noticeLosses(view);
    if (!branches.length && await inOutage) return fill(view.content, outage());
    if (!branches.length) {
        return fill(view.content, nothing("No branches were recorded", "They come from ",
            code("perfmote run --branches"), " on a CPU that has a branch record, or from ", code("perfmote replay"),
            " of ", code("perf record -b"), "."));
    }
    // What the PMU did not measure is a dash, never a zero.
    /** @type {import("../table.js").Column<import("../api.js").Branch>[]} */
    const columns = [
        { title: "Taken", kind: "number", key: (row) => row.count,
            cell: (row) => meter(row.count / branches[0].count, count(row.count)) },
        { title: "Mispredicted", kind: "number", key: (row) => row.mispredicted,
            cell: (row) => row.judged ? meter(row.mispredicted / row.judged,
                `${count(row.mispredicted)} (${percent(row.mispredicted / row.judged)})`, "grew") : "–" },
        { title: "Mean cycles", kind: "number", key: (row) => (row.timed ? row.cycles / row.timed : -1),
            cell: (row) => (row.timed ? short(row.cycles / row.timed) : "–") },
        { title: "From", kind: "half name", key: (row) => row.from,
            cell: (row) => place(row.from, row.from_module, row.from_offset) },
        { title: "To", kind: "half", key: (row) => row.to, cell: (row) => place(row.to, row.to_module, row.to_offset) },
    ];
    if (branches.some((row) => pairs(row.counters).length)) {
        columns.push({ title: "Events", kind: "quiet", cell: (row) => Object.entries(row.counters)
            .map(([event, sum]) => `${event} ${row.saturated[event] ? "≥ " : ""}${count(sum)}`).join(", ") });
    }
    const list = table(columns, branches,
        { sort: view.params.get("sort") ?? "Taken", sorted: (sort) => remember({ sort }) });
    const title = plural(branches.length, "branch", "branches");
    fill(view.content, card(title, [list.downloads("branches")], list.element));
}
