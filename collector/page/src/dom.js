// Builds elements. A string always becomes a text node, so nothing that a box sent can become markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties or the class
 * @param {Child[]} children
 */
export function el(tag, properties, ...children) {
    const element = document.createElement(tag);
    Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
    return fill(element, ...children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
    parent.replaceChildren();
    for (const child of children) if (child) parent.append(child);
    return parent;
}

/** @param {string} href @param {Child[]} children */
export const link = (href, ...children) => el("a", { href }, ...children);

/** @param {string} text @param {(event: Event) => unknown} onclick */
export const button = (text, onclick) => el("button", { type: "button", onclick }, text);

/** @param {string} text */
export const code = (text) => el("code", "", text);

/** A handler may have moved to another element than it was made for. @param {Event} event */
const controlOf = (event) => /** @type {HTMLInputElement} */ (event.currentTarget);

/** @param {string} title @param {HTMLElement} control */
export function field(title, control) {
    control.ariaLabel = title;
    return el("label", "field", el("span", "", title), control);
}

/**
 * A value that is not among the options is added, since a shared link may hold any.
 * @param {(string | [string, string])[]} options each a value, or a value and its title
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function menu(options, chosen, choose) {
    const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
    if (!pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen]);
    const select = el("select", { onchange: (event) => choose(controlOf(event).value) });
    for (const [value, title] of pairs) select.append(el("option", { value, selected: value === chosen }, title));
    return select;
}

let lists = 0;

/**
 * A text box that suggests the choices which hold what has been typed.
 * @param {string} title
 * @param {string} value
 * @param {string} placeholder
 * @param {() => string[]} choices
 * @param {(value: string) => void} choose
 */
export function textField(title, value, placeholder, choices, choose) {
    const list = el("datalist", { id: `choices-${lists++}` });
    const input = el("input", { defaultValue: value, placeholder, autocomplete: "off" });
    input.setAttribute("list", list.id);
    input.onchange = (event) => choose((controlOf(event).defaultValue = controlOf(event).value));
    input.onfocus = input.oninput = (/** @type {Event} */ event) => {
        const typed = controlOf(event).value;
        const matches = choices().filter((choice) => typed === value || choice.includes(typed));
        fill(list, ...matches.slice(0, 200).map((choice) => el("option", { value: choice })));
    };
    const label = field(title, input);
    label.append(list);
    return label;
}

/** @param {Child} title @param {Child[]} tools @param {Child[]} content */
export function card(title, tools, ...content) {
    return el("section", "card", el("header", "", el("h2", "", title), el("div", "tools", ...tools)), ...content);
}

/** @param {string} title @param {Child[]} advice what to do next */
export function empty(title, ...advice) {
    return el("section", "card empty", el("h2", "", title), el("p", "", ...advice));
}

/** @param {number} share from 0 to 1 @param {string} text */
export function meter(share, text, kind = "") {
    const bar = el("span", `bar ${kind}`);
    bar.style.width = `${100 * Math.min(share || 0, 1)}%`;
    return el("span", "meter", bar, el("span", "", text));
}

/**
 * Draws once the element has a width, and again when that changes.
 * @param {HTMLElement} element
 * @param {AbortSignal} signal
 * @param {(width: number) => void} draw
 */
export function onWidth(element, signal, draw) {
    let drawn = 0;
    const observer = new ResizeObserver(() => {
        const width = element.clientWidth;
        if (width && width !== drawn) requestAnimationFrame(() => signal.aborted || draw(width));
        drawn = width;
    });
    observer.observe(element);
    signal.addEventListener("abort", () => observer.disconnect());
}
