// Numbers and times for people. Times are in UTC, as in the terminal, so that a shared link reads the same to all.

/** @typedef {"cores" | "threads" | "bytes" | "per_second" | "ns_per_unit" | "per_unit"} Unit */

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** Puts 4.9 before 4.10. */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** @param {number} value */
export const count = (value) => whole.format(value);

/** @param {number} value @param {string} one */
export const plural = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;

/** @param {number} value */
export function short(value) {
    const power = Math.max(0, Math.min(4, Math.floor(Math.log10(Math.abs(value)) / 3)));
    return compact.format(value / 1000 ** power) + ["", "k", "M", "G", "T"][power];
}

/** @param {number} share */
export function percent(share) {
    return `${(100 * share).toFixed(share && Math.abs(share) < 0.001 ? 3 : 1)}%`;
}

/** On a clock, a share of one core, as in top. @param {number} value @param {Unit} unit */
export function rate(value, unit) {
    if (unit === "ns_per_unit") return nanoseconds(value);
    if (unit === "bytes") return bytes(value);
    return unit === "cores" || unit === "threads" ? percent(value) : short(value) + (unit === "per_second" ? "/s" : "");
}

/** @param {number} value */
export function nanoseconds(value) {
    const power = Math.max(0, Math.min(3, Math.floor(Math.log10(Math.abs(value)) / 3)));
    return `${compact.format(value / 1000 ** power)} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {number} value */
export function bytes(value) {
    const power = Math.max(0, Math.min(4, Math.floor(Math.log2(Math.abs(value)) / 10)));
    return compact.format(value / 1024 ** power) + ["", "K", "M", "G", "T"][power];
}

/** @param {number} value @param {Unit} unit */
export const change = (value, unit) => (value < 0 ? "−" : "+") + rate(Math.abs(value), unit);

/** @param {string} event @param {Unit} unit @param {string} [per] what it is divided by, in place of time */
export function measure(event, unit, per) {
    if (per) return `${unit === "ns_per_unit" ? "CPU time" : event} for each ${per}`;
    if (unit === "bytes") return "bytes still held, per device";
    if (unit === "threads") return "% of one thread's time, per device";
    return `${unit === "cores" ? "% of one core" : `${event} a second`}, per device`;
}

/** @param {number} seconds */
export function duration(seconds) {
    /** @type {[number, string][]} */
    const units = [[86400, "d"], [3600, "h"], [60, "min"]];
    const [size, name] = units.find(([least]) => seconds >= 2 * least) ?? [1, "s"];
    return `${seconds < 10 ? Number(seconds.toFixed(1)) : count(Math.round(seconds / size))} ${name}`;
}

/** @param {string} text RFC 3339 */
export const secondsOf = (text) => Date.parse(text) / 1000;

/** As the API takes it. @param {number} seconds */
export const timestamp = (seconds) => new Date(Math.max(seconds, 0) * 1000).toISOString().replace(".000", "");

/** @param {number} seconds */
export const clock = (seconds) => timestamp(seconds).slice(0, 19).replace("T", " ");

/** @param {string} text RFC 3339 */
export function ago(text) {
    const seconds = Date.now() / 1000 - secondsOf(text);
    return seconds < -60 ? clock(secondsOf(text)) : `${duration(Math.max(Math.round(seconds), 0))} ago`;
}

/** @param {Record<string, unknown>} object */
export const pairs = (object) => Object.entries(object).map(([key, value]) => `${key}=${value}`);
