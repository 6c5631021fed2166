// A table that sorts, and that draws only as many rows as are asked for, so that 10,000 cost no more than 50.
import { button, el } from "./dom.js";
import { downloads, jsonLines } from "./downloads.js";
import { count, naturally } from "./format.js";
import { refill } from "./refill.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => import("./dom.js").Child} cell
 * @property {(row: Row) => number | string} [key] numbers sort downwards at first, and text upwards
 * @property {string} [kind] a class for its cells. On a narrow screen, that of `name` leads its row
 */

/** What a cell shows, with nothing in it that could act on a terminal. @param {Node} node @returns {string} */
function textOf(node) {
    if (node.nodeType !== Node.TEXT_NODE) {
        return [...node.childNodes].filter(({ nodeName }) => nodeName !== "PRE").map(textOf).join(" ").trim();
    }
    return String(node.textContent).trim()
        .replace(/\p{Cc}/gu, (letter) => `\\x${letter.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

/** @param {string[][]} lines */
function aligned(lines) {
    const widths = lines[0].map((_, at) => lines.reduce((most, line) => Math.max(most, line[at].length), 0));
    const pad = (/** @type {string} */ text, /** @type {number} */ at) => text.padEnd(Math.min(widths[at], 48));
    return lines.map((line) => `${line.map(pad).join("  ").trimEnd()}\n`).join("");
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {{sort?: string | null, page?: number, sorted?: (sort: string) => void}} options
 *     a sort is a column's title, with "-" in front for the other way round
 */
export function table(columns, rows, { sort, page = 50, sorted } = {}) {
    const element = el("div", { className: "table", tabIndex: 0 });
    let reversed = Boolean(sort?.startsWith("-"));
    let column = columns.find(({ title }) => title === sort?.slice(Number(reversed)));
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
            sorted?.(`${reversed ? "-" : ""}${heading.title}`);
            draw();
        };
        const cell = el("th", heading.kind ?? "", heading.key ? button(heading.title, choose) : heading.title);
        if (heading === column && rows.length) {
            cell.ariaSort = (typeof heading.key?.(rows[0]) === "string") === reversed ? "descending" : "ascending";
        }
        return cell;
    }

    /** @param {Row} row */
    const cellsOf = (row) => columns.map(({ cell, kind, title }) => {
        const drawn = el("td", kind ?? "", cell(row));
        drawn.dataset.title = title;
        return drawn;
    });

    function draw() {
        const lines = ordered().slice(0, shown).map((row) => el("tr", "", ...cellsOf(row)));
        const more = button("Show more", () => {
            shown += 100;
            draw();
        });
        refill(element,
            el("table", "", el("thead", "", el("tr", "", ...columns.map(head))), el("tbody", "", ...lines)),
            !rows.length && el("p", "more", "Nothing matches the search."),
            rows.length > shown && el("p", "more", `${count(shown)} of ${count(rows.length)} `, more));
    }

    /** @param {Row[]} others */
    function show(others) {
        rows = others;
        draw();
    }

    /**
     * Of all the rows that it has at that moment, in their order.
     * @param {string} name
     * @param {((row: Row) => unknown) | null} record gives a row's line of JSON; null for no JSON
     */
    const saving = (name, record = (row) => row) => downloads(name, {
        ...(record && { json: () => jsonLines(ordered().map(record)) }),
        top: () => aligned([columns.map(({ title }) => title), ...ordered().map((row) => cellsOf(row).map(textOf))]),
    });

    draw();
    return { element, show, downloads: saving };
}
