// All that a view shows follows from the URL's fragment, `#/VIEW?PARAMETERS`, whose filters are the API's.

/** @typedef {Record<string, string | string[] | null | undefined>} Changes an empty value removes a parameter */

export const SELECTION = ["device", "label", "from", "to"];
export const SAMPLES = ["process", "pid", "comm", "cgroup", "cpu", "context", "event", "state"];

export function current() {
    const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
    return { view: view || "fleet", params: new URLSearchParams(query) };
}

/** @param {URLSearchParams} params @param {Changes} changes */
export function changed(params, changes) {
    const result = new URLSearchParams(params);
    for (const [name, values] of Object.entries(changes)) {
        result.delete(name);
        for (const value of [values].flat()) if (value) result.append(name, value);
    }
    return result;
}

/** @param {URLSearchParams} params @param {string[]} names */
export function only(params, names) {
    return new URLSearchParams([...params].filter(([name, value]) => value && names.includes(name)));
}

/** @param {string} view @param {URLSearchParams} params */
export function address(view, params) {
    const query = params.toString().replaceAll("%3A", ":").replaceAll("%2F", "/");
    return `#/${view}${query && "?"}${query}`;
}

/** This view, with changes. @param {Changes} changes */
export const here = (changes) => address(current().view, changed(current().params, changes));

/** Another view of the same devices and time. @param {string} view @param {Changes} changes */
export function elsewhere(view, changes = {}) {
    const sampled = [view, current().view].every((name) => name === "profile" || name === "compare");
    return address(view, changed(only(current().params, [...SELECTION, ...(sampled ? SAMPLES : [])]), changes));
}

/** @param {Changes} changes */
export function go(changes) {
    location.hash = here(changes);
}

/** Notes in the URL what the view already shows, as a step that Back undoes. @param {Changes} changes */
export function step(changes) {
    if (here(changes) !== here({})) history.pushState(null, "", here(changes));
}

/** Notes in the URL what the view already shows. @param {Changes} changes */
export function remember(changes) {
    history.replaceState(null, "", here(changes));
}
