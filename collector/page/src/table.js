// A table that sorts, and that draws only as many rows as are asked for, so that 10,000 cost no more than 50.
import { button, el, fill } from "./dom.js";
import { count, naturally } from "./format.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => import("./dom.js").Child} cell
 * @property {(row: Row) => number | string} [key] numbers sort downwards at first, and text upwards
 * @property {string} [kind] a class for its cells
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {{sort?: string | null, page?: number, sorted?: (title: string) => void}} options
 */
export function table(columns, rows, { sort, page = 50, sorted } = {}) {
    const element = el("div", "table");
    let column = columns.find(({ title }) => title === sort);
    let reversed = false;
    let shown = page;

    function ordered() {
        const key = column?.key;
        if (!key) return rows;
        const keyed = rows.map((row) => ({ row, value: key(row) }));
        keyed.sort(({ value: a }, { value: b }) =>
            (reversed ? -1 : 1) * (typeof a === "string" ? naturally(a, String(b)) : Number(b) - a || 0));
        return keyed.map(({ row }) => row);
    }

    /** @param {Column<Row>} heading */
    function head(heading) {
        const choose = () => {
            reversed = heading === column && !reversed;
            column = heading;
            sorted?.(heading.title);
            draw();
        };
        const cell = el("th", heading.kind ?? "", heading.key ? button(heading.title, choose) : heading.title);
        if (heading === column && rows.length) {
            cell.ariaSort = (typeof heading.key?.(rows[0]) === "string") === reversed ? "descending" : "ascending";
        }
        return cell;
    }

    function draw() {
        const lines = ordered().slice(0, shown).map((row) =>
            el("tr", "", ...columns.map(({ cell, kind }) => el("td", kind ?? "", cell(row)))));
        const more = button("Show more", () => {
            shown += 100;
            draw();
        });
        fill(element,
            el("table", "", el("thead", "", el("tr", "", ...columns.map(head))), el("tbody", "", ...lines)),
            !rows.length && el("p", "more", "Nothing matches the search."),
            rows.length > shown && el("p", "more", `${count(shown)} of ${count(rows.length)} `, more));
    }

    /** @param {Row[]} others */
    function show(others) {
        rows = others;
        draw();
    }

    draw();
    return { element, show };
}
