// Lets the keyboard walk a flame graph. One of its frames at a time is a stop for the Tab key.

/**
 * @template Data
 * @param {HTMLElement} graph
 * @param {import("d3-flame-graph").Chart<Data>} chart
 * @param {(label: string) => void} tell
 * @returns {(cell: import("d3-flame-graph").Cell<Data>) => void} makes a cell the stop, after the graph is drawn
 */
export function followKeys(graph, chart, tell) {
    /** @typedef {import("d3-flame-graph").Cell<Data>} Cell */
    /** @param {Element} element @returns {Cell} */
    const cellOf = (element) => Reflect.get(element, "__data__");
    const drawn = () => new Map([...graph.querySelectorAll("g")].map((element) => [cellOf(element), element]));

    /** @param {Cell} cell */
    function stopAt(cell, takesFocus = graph.contains(document.activeElement)) {
        const before = graph.querySelector("g[tabindex]");
        const element = drawn().get(cell) ?? drawn().get(chart.findById(0));
        if (!element) return;
        Object.assign(element, { tabIndex: 0, role: "button" });
        if (takesFocus) element.focus();
        if (before !== element) for (const name of ["tabindex", "role"]) before?.removeAttribute(name);
    }

    graph.addEventListener("focusin", ({ target }) =>
        tell(/** @type {Element} */ (target).querySelector("title")?.textContent ?? ""));
    graph.onkeydown = (event) => {
        if (!(event.target instanceof SVGGElement) || event.altKey || event.metaKey) return;
        const [cell, cells] = [cellOf(event.target), drawn()];
        const row = [...cells.keys()].filter(({ depth }) => depth === cell.depth).sort((a, b) => a.x0 - b.x0);
        /** @type {Record<string, Cell | null | undefined>} */
        const moves = {
            ArrowUp: cell.parent,
            ArrowDown: cell.children?.find((child) => cells.has(child)),
            ArrowLeft: row[row.indexOf(cell) - 1],
            ArrowRight: row[row.indexOf(cell) + 1],
        };
        if (event.key in moves) stopAt(moves[event.key] ?? cell);
        else if (event.key === "Enter" || event.key === " ") chart.zoomTo(cell);
        else if (event.key === "Escape") chart.zoomTo(chart.findById(0));
        else return;
        event.preventDefault();
    };
    return stopAt;
}
