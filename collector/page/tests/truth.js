// Scenarios in which a view could mislead: labels that changed, outages, downloads, and programs that look alike.
import assert from "node:assert/strict";

import { card, changeOf, download, dragPoints, follow, frame, paramsOf, press, rowsOf } from "./steps.js";

/** @typedef {import("./steps.js").Scenario} Scenario */

/** @param {import("./steps.js").Page} page */
const notices = (page) => page.locator(".notices").innerText();

/** @param {string} text */
const parsed = (text) => text.trim().split("\n").map((line) => JSON.parse(line));

/** @type {Scenario} */
export async function upgradedBox({ page, open, settled }) {
    await open("fleet");
    const loads = (await rowsOf(page, "Load by label")).map((row) => /^(4\.\d)\s+1\s+([\d.]+)%/.exec(row) ?? []);
    assert.deepEqual(loads.map(([, value]) => value), ["4.1", "4.2"]);
    assert.ok(Number(loads[0][2]) > 20 && Number(loads[1][2]) < Number(loads[0][2]) / 3, String(loads));
    await follow(page, "4.1");
    await settled();
    await follow(page, "Compare");
    await settled();
    assert.match(await page.locator(".verdict").innerText(), /firmware 4\.1.*firmware 4\.2.*less CPU/s);
    assert.match((await rowsOf(page, "What changed most"))[0], /^−.*\bheavy\b/s);
}

/** @type {Scenario} */
export async function silentBox({ page, open, settled }) {
    await open("fleet");
    await press(page, "Device");
    await press(page, "Device");
    assert.deepEqual(parsed(await download(page, "JSON")).map(({ device }) => device), ["quiet", "live"]);
    await press(page, "Copy link");
    await page.getByRole("button", { name: "Copied" }).waitFor();
    await page.goto(await page.evaluate(() => navigator.clipboard.readText()));
    await settled();
    assert.deepEqual((await rowsOf(page, "2 devices")).map((row) => row.split(/\s/)[0]), ["quiet", "live"]);
    await page.getByLabel("Search devices").fill("qui");
    assert.match(await download(page, "Table"), /^Device .*\nquiet .*\n$/);

    await open("profile", { device: "quiet", from: "6h" });
    assert.match(await notices(page), /quiet has been silent since \d{4}-/);
    assert.doesNotMatch(await notices(page), /closing batch/);
    const [start, , end] = await dragPoints(page, 0.7, 0.9);
    await page.mouse.move(start.x, start.y);
    await page.mouse.down();
    await page.mouse.move(end.x, end.y, { steps: 4 });
    await page.mouse.up();
    await page.waitForURL(/to=/);
    await settled();
    const hoursAgo = (Date.now() - Date.parse(String(paramsOf(page).get("from")))) / 3.6e6;
    assert.ok(Math.abs(hoursAgo - 1.8) < 0.1, `the axis is the range, and 70% of it is not ${hoursAgo} hours ago`);
    assert.match(await notices(page), /silent since/);
    await page.locator(".gaps").first().waitFor();
    for (const view of ["Counters", "Network", "BPF", "Branches"]) {
        await follow(page, view);
        await settled();
        if (view !== "BPF") await card(page, "No data in this range").waitFor();
        assert.match(await notices(page), /silent since/);
    }
}

/** @type {Scenario} */
export async function downloadFromLiveBox({ page, open }) {
    await open("profile", { device: "live", from: "5m" });
    const shown = parseInt((await card(page, "Functions").locator("h2 small").innerText()).replaceAll(",", ""));
    await page.waitForTimeout(1500);
    assert.equal(parsed(await download(page, "JSON")).reduce((sum, { samples }) => sum + samples, 0), shown);
    await page.getByLabel("Search functions").fill("heavy");
    assert.match(await download(page, "Table"), /^Self .*\n.* heavy +split\n$/);
}

/** @type {Scenario} */
export async function countersWithGap({ page, open, settled }) {
    await open("counters", { device: "gappy", from: "2026-03-01T12:00:00Z", to: "2026-03-01T15:00:00Z" });
    assert.match(await card(page, "cycles").innerText(), /has gaps/);
    assert.match((await rowsOf(page, "Totals by cgroup"))[0], /Cgroup \/system\.slice\/web\s+30k/);
    await page.getByLabel("Of", { exact: true }).selectOption({ label: "Cgroup /system.slice and below" });
    await settled();
    assert.match(await card(page, "cycles").innerText(), /30k in all/);
    await open("counters", { device: "gappy", cgroup: "/of/another/box" });
    assert.doesNotMatch(await page.locator(".content").innerText(), /Run its agent/);
    await follow(page, "Clear the filter");
    await card(page, "cycles").waitFor();
    await open("counters", { device: "gappy", from: "2026-03-01T12:10:00Z", to: "2026-03-01T12:20:00Z" });
    assert.match(await notices(page), /batches are missing/);
    await card(page, "No data in this range").waitFor();
}

/** @type {Scenario} */
export async function namesakes({ page, open, settled }, { name, vanished }) {
    await open("bpf", { device: "edge" });
    const programs = card(page, "Programs");
    const lanes = programs.locator("tr", { hasText: name });
    const loads = (await lanes.allInnerTexts()).map((row) => Number(/([\d.]+)%/.exec(row)?.[1]));
    assert.ok(loads.length === 2 && loads[0] > 1.5 * loads[1] && loads[1] > 0, String(loads));
    for (const [own, other] of [["first", "second"], ["second", "first"]]) {
        const source = await page.locator("td.source").allInnerTexts();
        assert.ok(source.includes(`${own}_source`) && !source.includes(`${other}_source`), String(source));
        await lanes.getByRole("link").click();
        await settled();
    }
    assert.equal(await programs.locator("tr", { hasText: vanished }).locator(".life:not(.open)").count(), 1);
    await open("counters", { device: "edge" });
    assert.equal((await rowsOf(page, "Totals by BPF program")).filter((row) => row.includes(name)).length, 2);
    assert.match(await page.locator(".content").innerText(), /cpu-clock counts idle time/);

    await open("bpf", { device: "replayed" });
    assert.match((await rowsOf(page, "Programs"))[0], new RegExp(`^${name}.*%`, "s"));
}

/** @type {Scenario} */
export async function oddBox({ page, open, settled }) {
    await open("fleet");
    const odd = await rowsOf(page, "Odd boxes");
    assert.deepEqual(odd.map((row) => row.split(/\s+/).slice(0, 2)), [["edge-7", "work_3"]]);
    await follow(page, "edge-7");
    await settled();
    assert.match(await page.locator(".verdict").innerText(), /the other devices.*19 devices.*Grew most: work_3/s);
}

/** @type {Scenario} */
export async function pictures({ page, url }, { comm }) {
    await page.goto(`${url}/profile.html`);
    await page.locator(".d3-flame-graph-label").getByText(comm, { exact: true }).first().waitFor({ state: "attached" });
    await page.getByLabel("Search functions").fill("light");
    const share = parseFloat(await page.locator(".status").innerText());
    assert.ok(share > 10 && share < 40, `light() has a quarter of the time, not ${share}%`);
    await frame(page, "heavy").click();
    await frame(page, "light").waitFor({ state: "detached" });
    await page.goBack();
    await frame(page, "light").waitFor();

    await page.goto(`${url}/diff.html`);
    assert.match(await changeOf(page, "heavy"), /^\+/);
    await frame(page, "heavy").waitFor();
    assert.equal(await page.locator("main img").count(), 0);
    for (const name of ["profile", "diff"]) {
        await page.goto(`${url}/${name}.svg`);
        const titles = await page.locator("g > title").allTextContents();
        assert.ok(titles.includes(`${comm}: 100.00%`) && titles.some((title) => /^heavy: [678]\d\./.test(title)));
        assert.equal(await page.locator("img, script, parsererror").count(), 0);
    }
}
