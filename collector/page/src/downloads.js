// Buttons that save what a view shows. A link could not carry the token.
import { button, el } from "./dom.js";

const FORMATS = {
    html: ["HTML", "html"],
    svg: ["SVG", "svg"],
    pprof: ["pprof", "pb.gz"],
    folded: ["Folded", "folded"],
    json: ["JSON", "jsonl"],
    top: ["Table", "txt"],
};

/** @typedef {Partial<Record<keyof FORMATS, () => BlobPart | Promise<BlobPart>>>} Makers */

/** @param {unknown[]} rows */
export const jsonLines = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");

/** @param {string} name @param {Makers} makers */
export function downloads(name, makers) {
    const state = el("span", { className: "quiet", role: "status" }, "Download");
    /** @param {keyof FORMATS} format */
    async function save(format) {
        Object.assign(state, { className: "quiet", textContent: "Waiting for the collector…" });
        try {
            const href = URL.createObjectURL(new Blob([(await makers[format]?.()) ?? ""]));
            el("a", { href, download: `perfmote-${name}.${FORMATS[format][1]}` }).click();
            setTimeout(() => URL.revokeObjectURL(href), 60000);
            state.textContent = "Download";
        } catch (error) {
            Object.assign(state, { className: "bad", textContent: /** @type {Error} */ (error).message });
        }
    }
    const formats = /** @type {(keyof FORMATS)[]} */ (Object.keys(makers));
    return el("span", "downloads", state, ...formats.map((format) => button(FORMATS[format][0], () => save(format))));
}
