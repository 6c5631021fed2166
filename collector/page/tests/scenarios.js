// What a person does on the page. tests/e2e/test_page.py makes the data, and passes what it knows of it as facts.
import assert from "node:assert/strict";

import { card, changeOf, download, enter, follow, frame, paramsOf, press, rowsOf } from "./steps.js";

/** @typedef {import("./steps.js").Scenario} Scenario */

/** @type {Scenario} */
export async function fromFleetToCause({ page, open, settled }, { comm }) {
    await open("");
    assert.match((await rowsOf(page, "2 devices")).join("\n"), /edge-1\s+firmware=4\.1\s+.* ago\s+\d/s);
    assert.match(await download(page, "JSON"), /"device":"edge-1","load":/);
    await follow(page, "Compare with 4.1");
    await settled();
    await enter(page, "Process", comm);
    await settled();
    assert.match(await page.locator(".verdict").innerText(), /firmware 4\.1.*firmware 4\.2/s);
    assert.match(await changeOf(page, "heavy"), /^\+/);
    assert.match(String(await frame(page, "heavy").getAttribute("fill")), /^hsl\(4 /);
    assert.match(await download(page, "Folded"), /;run_round;heavy 0 \d+\n/);
    await press(page, "Swap");
    await settled();
    assert.match(await changeOf(page, "heavy"), /^−/);
}

/** @type {Scenario} */
export async function profile({ page, open, settled }, { comm, device }) {
    await open("profile", { device });
    const hues = await Promise.all(["user", "kernel", "bpf"].map(async (kind) => {
        await page.locator(".flame rect").first().waitFor();
        const cell = page.locator(".flame title", { hasText: ` (${kind}, ` }).first().locator("../*[1]");
        return String(await cell.getAttribute("fill")).split(" ")[0];
    }));
    assert.equal(new Set(hues).size, 3);

    await enter(page, "Process", comm);
    await settled();
    assert.match((await rowsOf(page, "Functions"))[0], /user\s+heavy\b/);
    assert.ok((await download(page, "pprof")).startsWith("\x1f\x8b"));
    await page.getByLabel("Search functions").fill("LIGHT");
    const share = parseFloat(await page.locator(".status").innerText());
    assert.ok(share > 10 && share < 40, `light() has a quarter of the time, not ${share}%`);
    assert.match((await rowsOf(page, "Functions"))[0], /user\s+light\b/);

    await frame(page, "heavy").click();
    await frame(page, "light").waitFor({ state: "detached" });
    await press(page, "Copy link");
    await page.getByRole("button", { name: "Copied" }).waitFor();
    const shared = await page.evaluate(() => navigator.clipboard.readText());
    assert.match(shared, /from=\d{4}-.*to=\d{4}-/);
    await page.goto("about:blank");
    await page.goto(shared);
    await settled();
    await page.getByRole("button", { name: "Reset zoom" }).waitFor();
    assert.equal(await frame(page, "light").count(), 0);
    await press(page, "Reset zoom");
    assert.equal(await frame(page, "light").getAttribute("fill"), "#e879f9");

    await open("profile", { device });
    const samples = async () =>
        Number((await card(page, "Functions").locator("h2 small").innerText()).split(" ")[0].replaceAll(",", ""));
    const all = await samples();
    const box = await page.locator(".u-over").boundingBox();
    assert.ok(box);
    await page.mouse.move(box.x + 0.3 * box.width, box.y + 20);
    await page.mouse.down();
    await page.mouse.move(box.x + 0.5 * box.width, box.y + 20, { steps: 4 });
    await page.mouse.up();
    await page.waitForURL(/to=/);
    await settled();
    assert.ok((await samples()) < all);
    await page.goBack();
    await settled();
    assert.equal(await samples(), all);
    await page.getByLabel("Context", { exact: true }).selectOption("task");
    await settled();
    await enter(page, "CPU", "4095");
    await card(page, "No sample matches").waitFor();
    assert.deepEqual([paramsOf(page).get("context"), paramsOf(page).get("cpu")], ["task", "4095"]);
}

/** @type {Scenario} */
export async function compareDevicesAndTimes({ page, url, open, settled }, { comm, device }) {
    await open("compare", { comm });
    await page.getByLabel("Compare", { exact: true }).selectOption("device");
    await settled();
    await press(page, "Swap");
    await settled();
    assert.deepEqual([paramsOf(page).get("base-device"), paramsOf(page).get("device")], ["edge-1", device]);
    assert.match(await changeOf(page, "heavy"), /^\+/);

    await open("compare", { by: "time", from: "6h" });
    assert.match(await card(page, "Nothing to compare").innerText(), /from the range before/);

    const first = await (await fetch(`${url}/api/v1/devices?device=edge-1&format=json`)).json();
    const between = new Date(Date.parse(first.last_seen) + 2).toISOString();
    await open("compare", { comm, "base-from": "1d", "base-to": between, from: between });
    assert.equal(await page.getByLabel("Compare", { exact: true }).inputValue(), "time");
    assert.match(await changeOf(page, "heavy"), /^\+/);
}

/** @type {Scenario} */
export async function counters({ page, open, settled }, { device, program }) {
    await open("counters", { device });
    await card(page, "context-switches").locator("canvas").waitFor();
    assert.match(await card(page, "context-switches").innerText(), /full coverage/);
    assert.match(await download(page, "JSON"), /"scope":"system".*"event":"context-switches"/);
    await open("counters", { device, program });
    await card(page, "run-time").locator("canvas").waitFor();
    await page.getByLabel("Of", { exact: true }).selectOption("");
    await settled();
    assert.equal(await card(page, "run-time").count(), 0);
}

/** @type {Scenario} */
export async function bpf({ page, open, settled }, { device, program }) {
    await open("profile", { device, comm: "bpf_lab", search: "_heavy" });
    await follow(page, "source");
    await settled();
    const lane = card(page, "Programs").locator("tr", { hasText: program });
    assert.ok(await lane.locator('.life[title*="loaded by bpf_lab"][title*="unloaded at"]').count());
    await press(page, "Share");
    assert.match((await rowsOf(page, program))[0], /heavy\s+filter\.bpf\.c:\d+\s.*the hot line/s);
    await page.locator("summary").first().click();
    assert.match(await page.locator("details[open] pre").innerText(), /r\d/);
    assert.ok((await rowsOf(page, "Audit trail")).length >= 2);
    assert.match(await download(page, "Table"), /the hot line/);
    assert.match((await rowsOf(page, "Programs"))[0], /\s[0-9a-f]{16}\s+xdp\s.*\s[\d,]+\s+[\d.]+ [nµ]s\s/s);
    const trail = (await download(page, "JSON", "Audit trail")).trim().split("\n").map((line) => JSON.parse(line));
    assert.deepEqual(trail.filter(({ name }) => name === program).map(({ kind }) => kind), ["bpf_load", "bpf_unload"]);
    assert.match(await download(page, "Table", "Audit trail"), /by bpf_lab .* uid 0; cgroup \//);
}

/** @type {Scenario} */
export async function markupAndEmptyStates({ page, open, settled }, { comm, device, site }) {
    await open("fleet");
    await follow(page, `site=${site}`);
    await settled();
    await follow(page, device);
    await settled();
    await page.locator(".d3-flame-graph-label").getByText(comm, { exact: true }).first().waitFor({ state: "attached" });
    assert.equal(await page.locator("main :is(img, script, b:text-is('edge-2'))").count(), 0);
    assert.equal(await page.title(), "Profile · perfmote");

    for (const view of ["fleet", "profile", "compare", "counters", "bpf", "branches"]) {
        await open(view, { device: "<i>nobody" });
        assert.match(await page.locator(".empty").innerText(), /^No.*Clear the filters/s);
    }
    await follow(page, "Clear the filters");
    await settled();
    assert.equal(paramsOf(page).size, 0);
    await open("profile", { from: "<i>soon" });
    assert.match(await page.locator(".notice.bad").innerText(), /400: from: .*<i>soon/);
}

/** @type {Scenario} */
export async function token({ page, url, settled }, { reader, box }) {
    await page.goto(url);
    await enter(page, "Token", box);
    await page.getByText("a box's credential cannot read").waitFor();
    await enter(page, "Token", ` ${reader} `);
    await settled();
    await page.getByRole("button", { name: "Sign out" }).waitFor();
    assert.ok((await card(page, "No box has reported yet").innerText()).includes(`--collector ${url} `));
    await page.reload();
    await settled();
    assert.ok(!page.url().includes(reader));
    await press(page, "Sign out");
    await page.getByText("This collector needs a token").waitFor();
}

/** @type {Scenario} */
export async function imperfectData({ page, open, settled }) {
    for (const view of ["fleet", "profile", "counters", "bpf", "branches", "compare"]) {
        await open(view, { device: "lossy" });
        const notices = await page.locator(".notices").innerText();
        assert.match(notices, /200 samples were dropped, 40\.0%.*2 batches are missing/);
    }
    await follow(page, "See 1 device");
    await settled();
    assert.match((await rowsOf(page, "1 device"))[0], /40\.0% of samples, 2 batches/);

    await open("counters", { device: "shared-pmu" });
    await page.getByLabel("Of", { exact: true }).selectOption({ label: "Cgroup /<i>web and below" });
    await settled();
    assert.match(await card(page, "ipc").innerText(), /low coverage: down to 25\.0%/);
    await card(page, "instructions").locator(".u-over").hover({ position: { x: 400, y: 20 } });
    await card(page, "instructions").locator(".u-legend", { hasText: /instructions2kcoverage25%/ }).waitFor();

    await open("branches", { device: "lbr" });
    assert.match((await rowsOf(page, "1 branch"))[0], /^3\s+1 \(33\.3%\).*app\+0x10\s+app\+0x20/s);
}

/** @type {Scenario} */
export async function largeFleet({ page, open, settled }) {
    await open("fleet");
    const shown = await rowsOf(page, "10,000 devices");
    assert.equal(shown.length, 50);
    assert.match(shown[0], /^hottest.*90\.0%/s);
    const groups = (await rowsOf(page, "Load by label")).join(" ");
    assert.match(groups, /4\.9\s+9,000\s+10\.0%.*4\.10\s+1,000\s+30\.1%/s);
    await page.getByLabel("Search devices").fill("4.10 edge-912");
    assert.equal((await rowsOf(page, "10 of 10,000 devices")).length, 10);
    await press(page, "Device");
    assert.match((await rowsOf(page, "10 of 10,000"))[0], /^edge-9120/);
    await follow(page, "Compare with 4.9");
    await settled();
    assert.match(await page.locator(".verdict").innerText(), /201% more CPU in firmware 4\.10\s+Grew most: parse/);
}

/** @type {Scenario} */
export async function secondEvent({ page, open, settled }) {
    await open("profile");
    assert.match(await card(page, "Functions").innerText(), /samples of (cpu-clock|cycles)/);
    await follow(page, "page-faults");
    await settled();
    assert.match(await card(page, "Functions").innerText(), /samples of page-faults/);
    assert.ok(await frame(page, "kernel_faults").isVisible());
    assert.ok(await card(page, /^Events /).isVisible());
}

/** @type {Scenario} */
export async function appliance({ page, open, settled }) {
    await open("network", { label: "firmware=4.2" });
    assert.match((await rowsOf(page, "for each packet"))[0], /^filter\s+[\d.]+ µs/);
    assert.match((await rowsOf(page, "Drops")).join("\n"), /1,000\s+IP_INHDR\s+br0\s+ip_forward/);
    await follow(page, "Compare per packet");
    await settled();
    assert.match(await page.locator(".verdict").innerText(), /more CPU for each packet in firmware 4\.2.*nft_/s);

    await open("memory", { label: "firmware=4.2" });
    assert.match((await rowsOf(page, "Processes")).find((row) => row.startsWith("swell")) ?? "", /\+39\dM\s+39\dM/);

    await open("profile", { label: "firmware=4.2", vitals: "yes" });
    const packets = page.locator(".vital", { hasText: "Packets a second" }).locator(".u-over");
    const [own, load] = [await packets.boundingBox(), await page.locator(".u-over").first().boundingBox()];
    assert.ok(own && load && own.x === load.x && own.width === load.width);
    await page.mouse.move(own.x + 0.45 * own.width, own.y + 20);
    await page.mouse.down();
    await page.mouse.move(own.x + 0.7 * own.width, own.y + 20, { steps: 4 });
    await page.mouse.up();
    await page.waitForURL(/to=/);
    await settled();
    await frame(page, "datagrams").waitFor();
}

/** @type {Scenario} */
export async function closerLook({ page, open, settled }, { daemon }) {
    await open("profile", { device: "edge" });
    await page.locator(".seconds .u-over").waitFor();
    await page.getByRole("button", { name: "Look closer" }).click();
    await page.getByLabel("Waits of").fill(daemon);
    await page.getByRole("button", { name: "Order", exact: true }).click();
    await page.getByRole("cell", { name: "running" }).waitFor();
    await page.waitForTimeout(3000);
    await follow(page, `waits of ${daemon}`);
    await settled();
    await frame(page, "take_lock").waitFor();
    assert.equal(await page.getByLabel("State").inputValue(), "");
}
