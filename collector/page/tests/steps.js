// What the scenarios have in common.
import { readFileSync } from "node:fs";

/**
 * @typedef {import("playwright-core").Page} Page
 * @typedef {(visitor: import("./driver.js").Visitor, facts: Record<string, string>) => Promise<void>} Scenario
 */

/** @param {Page} page @param {string | RegExp} title */
export const card = (page, title) => page.locator(".card", { has: page.locator("h2", { hasText: title }) });

/** @param {Page} page @param {string | RegExp} title */
export const rowsOf = (page, title) => card(page, title).locator("tbody tr").allInnerTexts();

/** Its row, if that is among the largest changes. @param {Page} page @param {string} name */
export const changeOf = async (page, name) =>
    (await rowsOf(page, "What changed most")).find((row) => row.split(/\s+/).includes(name)) ?? "";

/** @param {Page} page @param {string} name */
export const frame = (page, name) => page.locator(`.flame g[name="${name}"] rect`).first();

/** @param {Page} page @param {string} name */
export const press = (page, name) => page.getByRole("button", { name, exact: true }).first().click();

/** @param {Page} page @param {string} name */
export const follow = (page, name) => page.getByRole("link", { name, exact: true }).first().click();

/** @param {Page} page @param {string} label @param {string} text */
export async function enter(page, label, text) {
    const input = page.getByLabel(label, { exact: true });
    await input.fill(text);
    await input.press("Enter");
}

/** @param {Page} page @param {string} format @param {string} [title] of its card */
export async function download(page, format, title) {
    const choice = (title ? card(page, title) : page).getByRole("button", { name: format, exact: true }).first();
    const [file] = await Promise.all([page.waitForEvent("download"), choice.click()]);
    return readFileSync(await file.path(), "latin1");
}

/** @param {Page} page */
export const paramsOf = (page) => new URLSearchParams(page.url().split("?")[1]);

/** Across a chart, by shares of its width. @param {Page} page @param {number} from @param {number} to */
export async function dragPoints(page, from, to) {
    const box = await page.locator(".u-over").first().boundingBox();
    if (!box) throw new Error("there is no chart");
    return [from, (from + to) / 2, to].map((share) => ({ x: box.x + share * box.width, y: box.y + 20 }));
}
