// Draws controls anew without taking the focus, or what has been typed, from the one that has it.
import { fill } from "./dom.js";

const HANDLERS = ["onchange", "onclick", "onfocus", "oninput"];

/** @param {Element} control */
const nameOf = (control) => `${control.tagName} ${control.ariaLabel ?? control.textContent}`;

/** Makes `held` like `fresh`. @param {Element} held @param {Element} fresh */
function adopt(held, fresh) {
    const typed = held instanceof HTMLInputElement && held.value !== held.defaultValue ? held.value : null;
    for (const name of held.getAttributeNames()) if (!fresh.hasAttribute(name)) held.removeAttribute(name);
    for (const { name, value } of fresh.attributes) held.setAttribute(name, value);
    for (const name of HANDLERS) Reflect.set(held, name, Reflect.get(fresh, name));
    if (held instanceof HTMLInputElement) {
        if (held.value !== (typed ?? held.defaultValue)) held.value = typed ?? held.defaultValue;
    } else if (held instanceof HTMLSelectElement && fresh instanceof HTMLSelectElement) {
        const { value } = fresh;
        if (held.textContent !== fresh.textContent) fill(held, ...fresh.childNodes);
        held.value = value;
    } else {
        refill(held, ...fresh.childNodes);
    }
}

/**
 * As fill. The focused control and what encloses it stay in the document, in the places of their likes.
 * @param {Element} parent
 * @param {import("./dom.js").Child[]} children
 */
export function refill(parent, ...children) {
    const focused = document.activeElement;
    const held = [...parent.children].find((child) => child.contains(focused));
    const fresh = children.flatMap((child) => child || []);
    const at = fresh.findIndex((child) => focused && child instanceof Element && child.tagName === held?.tagName &&
        [child, ...child.querySelectorAll(focused.tagName)].some((control) => nameOf(control) === nameOf(focused)));
    if (!held || at < 0) return void fill(parent, ...fresh);
    for (const node of [...parent.childNodes]) if (node !== held) node.remove();
    held.before(...fresh.slice(0, at));
    held.after(...fresh.slice(at + 1));
    adopt(held, /** @type {Element} */ (fresh[at]));
}
