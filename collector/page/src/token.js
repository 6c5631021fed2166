// The reader's token. It lasts as long as the tab, and is never part of a URL.
import { code, el, field } from "./dom.js";

const KEY = `perfmote-token:${location.pathname}`;

/** @type {Promise<void> | null} */
let question = null;

export const token = () => sessionStorage.getItem(KEY);
export const forgetToken = () => sessionStorage.removeItem(KEY);

/** Requests that are refused together share one question. @param {string} refusal what the collector said */
export function askForToken(refusal) {
    question ??= new Promise((resolve) => {
        const input = el("input", {
            type: "password",
            required: true,
            pattern: "\\s*[!-~]+\\s*",
            title: "A token has only letters, digits and punctuation",
        });
        const dialog = el("dialog", { ariaLabel: "Sign in", oncancel: (event) => event.preventDefault() });
        const onsubmit = (/** @type {Event} */ event) => {
            event.preventDefault();
            sessionStorage.setItem(KEY, input.value.trim());
            dialog.remove();
            question = null;
            dispatchEvent(new Event("signedin"));
            resolve();
        };
        dialog.onclose = () => dialog.isConnected && dialog.showModal();
        dialog.append(el("form", { onsubmit },
            el("h2", "", "This collector needs a token"),
            el("p", "", "Enter one that its ", code("--token-file"), " lists as ", code("reader"), " or ",
                code("operator"), "."),
            token() && el("p", "notice bad", `That token was refused: ${refusal}`),
            field("Token", input),
            el("button", "primary", "Sign in")));
        document.body.append(dialog);
        dialog.showModal();
    });
    return question;
}
