// Scenarios of using the page with a keyboard, a finger, a narrow screen, a dark theme or a collector that hangs.
import axe from "axe-core";
import assert from "node:assert/strict";

import { dragPoints, frame, paramsOf } from "./steps.js";

/** @typedef {import("./steps.js").Scenario} Scenario */

const VIEWS = ["fleet", "profile", "compare", "network", "memory", "counters", "bpf", "branches"];

/** @param {import("./steps.js").Page} page */
const focused = (page) => page.evaluate(() => {
    const element = document.activeElement;
    return element?.getAttribute("name") ?? element?.ariaLabel ?? element?.textContent;
});

/** In the page: the names that are off the screen, or so narrow that they run down it. */
function crampedNames() {
    return [...document.querySelectorAll("td.name, .filters > *, nav a, h2")].filter((element) => {
        const { right, width, height } = element.getBoundingClientRect();
        return right > innerWidth + 1 || (height > 3 * width && width > 0);
    }).map(({ textContent }) => textContent);
}

/** @type {Scenario} */
export async function everyViewForEveryone({ page, open, picture }, { views = VIEWS.join() }) {
    for (const view of views.split(",")) {
        await open(view);
        await page.evaluate(axe.source);
        for (const width of [390, 1280]) {
            for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
                await page.setViewportSize({ width, height: 900 });
                await page.emulateMedia({ colorScheme });
                await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done, 50))));
                await picture(`${view}-${width}-${colorScheme}`);
                /** @type {import("axe-core").AxeResults} */
                const { violations } = await page.evaluate(() =>
                    Reflect.get(window, "axe").run({ resultTypes: ["violations"], preload: false }));
                const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
                const place = `${view} at ${width}, ${colorScheme}`;
                assert.deepEqual(serious.map(({ id, nodes: [{ target, failureSummary }] }) =>
                    [place, id, target, failureSummary]), []);
                assert.deepEqual(await page.evaluate(crampedNames), [], place);
                const [overflow, background] = await page.evaluate(() => [
                    document.documentElement.scrollWidth - innerWidth,
                    parseInt(getComputedStyle(document.documentElement).backgroundColor.slice(4))]);
                assert.ok(overflow <= 0 && background < 128 === (colorScheme === "dark"), place);
            }
        }
    }
}

/** @type {Scenario} */
export async function keyboard({ page, open, settled }, { comm, device }) {
    await open("profile", { device });
    await page.getByLabel("Process", { exact: true }).click();
    await page.keyboard.type(comm);
    await page.keyboard.press("Tab");
    await page.keyboard.type(comm, { delay: 20 });
    await page.getByLabel("Cgroup", { exact: true }).click();
    await settled();
    assert.deepEqual(["process", "comm"].map((name) => paramsOf(page).get(name)), [comm, comm]);
    assert.equal(await focused(page), "Cgroup");
    await page.getByLabel("Context", { exact: true }).press("ArrowDown");
    await settled();
    assert.deepEqual([paramsOf(page).get("context"), await focused(page)], ["task", "Context"]);
    await page.getByRole("button", { name: "Total", exact: true }).press("Enter");
    assert.equal(await focused(page), "Total");

    await frame(page, "all").waitFor();
    await page.getByLabel("Search functions").press("Tab");
    assert.equal(await focused(page), "all");
    for (let depth = 0; depth < 20 && await focused(page) !== "heavy"; depth++) await page.keyboard.press("ArrowDown");
    await page.keyboard.press("ArrowRight");
    assert.match(await page.locator(".status").innerText(), /^light /);
    await page.keyboard.press("Enter");
    await frame(page, "heavy").waitFor({ state: "detached" });
    assert.equal(await focused(page), "light");
    await page.goBack();
    await frame(page, "heavy").waitFor();
    assert.equal(paramsOf(page).get("context"), "task");
}

/** @type {Scenario} */
export async function finger({ page, open }, { device }) {
    const session = await page.context().newCDPSession(page);
    await session.send("Emulation.setTouchEmulationEnabled", { enabled: true });
    await page.setViewportSize({ width: 390, height: 900 });
    await open("profile", { device });
    await page.locator(".u-over").first().scrollIntoViewIfNeeded();
    for (const [index, point] of (await dragPoints(page, 0.2, 0.7)).entries()) {
        const type = index ? "touchMove" : "touchStart";
        await session.send("Input.dispatchTouchEvent", { type, touchPoints: [point] });
    }
    await session.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
    await page.waitForURL(/from=.*to=/);
}

/** @type {Scenario} */
export async function hangingCollector({ page, open, settled }, { pid }) {
    await page.clock.install();
    await open("fleet");
    process.kill(Number(pid), "SIGSTOP");
    try {
        await page.getByRole("button", { name: "Refresh" }).click();
        await page.clock.fastForward(11000);
        await page.getByText("has not answered for ten seconds").waitFor();
    } finally {
        process.kill(Number(pid), "SIGCONT");
    }
    await settled();
    assert.equal(await page.getByText("has not answered").count(), 0);
}
