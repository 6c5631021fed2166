// Usage: node driver.js CHROMIUM
// Reads lines of [SCENARIO, URL, FACTS], plays each in a fresh profile, and answers with its failure or null.
import assert from "node:assert/strict";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

import * as access from "./access.js";
import * as jobs from "./scenarios.js";
import * as truth from "./truth.js";

const scenarios = { ...jobs, ...truth, ...access };

const browser = await chromium.launch({
    executablePath: process.argv[2],
    args: ["--disable-gpu", "--disable-quic", "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});

/** In the page: a promise of the hashchange event, which comes some time after the URL has changed. */
function watchHash() {
    Reflect.get(window, "navigation")?.addEventListener("navigate", (/** @type {{hashChange: boolean}} */ event) => {
        if (!event.hashChange) return;
        const changed = new Promise((resolve) => addEventListener("hashchange", () => resolve(true), { once: true }));
        Reflect.set(window, "hashChanged", changed);
    });
}

/** In the page: a chart learns its width in one frame, and is drawn in the next. */
async function chartsDrawn() {
    for (let frames = 0; frames < 3; frames++) await new Promise(requestAnimationFrame);
}

/** @param {import("playwright-core").Page} page @param {string} url @param {string} name */
function visitor(page, url, name) {
    let pictures = 0;
    /** @param {string} title */
    async function picture(title) {
        const folder = process.env.PERFMOTE_SCREENSHOTS;
        if (!folder) return;
        await page.waitForTimeout(300);
        await page.screenshot({ path: join(folder, `${name}-${title}.png`) });
    }
    /** Waits until the view that the URL names is whole. */
    async function settled() {
        await page.evaluate(() => Reflect.get(window, "hashChanged"));
        await page.locator("main[aria-busy=false]").waitFor();
        await page.evaluate(chartsDrawn);
        await picture(String(pictures++));
    }
    /** @param {string} view @param {Record<string, string>} params */
    async function open(view, params = {}) {
        await page.goto(`${url}/#/${view}?${new URLSearchParams(params)}`);
        await settled();
    }
    return { page, url, open, settled, picture };
}

/** @typedef {ReturnType<visitor>} Visitor */

/** @param {keyof scenarios} name @param {string} url @param {Record<string, string>} facts */
async function play(name, url, facts) {
    const context = await browser.newContext({
        viewport: { width: 1280, height: 900 },
        permissions: ["clipboard-read", "clipboard-write"],
    });
    await context.addInitScript(watchHash);
    const page = await context.newPage();
    /** @type {string[]} */
    const faults = [];
    page.setDefaultTimeout(Number(process.env.PERFMOTE_PATIENCE_MS ?? 60000));
    page.on("pageerror", (error) => faults.push(String(error.stack)));
    page.on("request", (request) => {
        const isOwn = request.url().replace(/^blob:/, "").startsWith(`${url}/`) || request.url().startsWith("data:");
        if (!isOwn) faults.push(`a request for ${request.url()}`);
    });
    page.on("console", (message) => {
        if (message.type() === "error" && !/status of 40[013]/.test(message.text())) faults.push(message.text());
    });
    try {
        await scenarios[name](visitor(page, url, name), facts);
        assert.deepEqual(faults, []);
        return null;
    } catch (error) {
        const shown = (await page.evaluate(() => document.body?.innerText ?? "")).slice(0, 1500);
        return [/** @type {Error} */ (error).stack, ...faults, page.url(), shown].join("\n");
    } finally {
        await context.close();
    }
}

for await (const line of createInterface({ input: process.stdin })) {
    const [name, url, facts] = JSON.parse(line);
    console.log(JSON.stringify(await play(name, url, facts)));
}
await browser.close();
