// Uses the report as a reader would. `tests/it/browser.rs` writes the pages and runs this file.
// Set CHROMIUM if the browser is not on the PATH as `chromium`.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import path from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

const PAGES = process.env.REPORT_PAGES;
assert(PAGES, "run `cargo test -p profile-report -- --ignored`, which writes the pages");
/** Around the plotting area of a chart, as in `page/chart.js`. */
const MARGIN = { left: 64, right: 6, top: 22, bottom: 38 };

const onPath = process.env.PATH.split(path.delimiter).map((dir) => path.join(dir, "chromium"));
const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
assert(executablePath, "install Chromium, or set CHROMIUM to its path");
const browser = await chromium.launch({ executablePath });
after(() => browser.close());

/**
 * Opens a page for `use`, and fails if it logs, throws, fetches or opens a dialog.
 * @param {string} name
 * @param {(page: Page) => Promise<void>} use
 * @param {import("playwright-core").BrowserContextOptions} [options]
 */
async function withPage(name, use, options = {}) {
  const page = await browser.newPage({ offline: true, ...options });
  const url = pathToFileURL(path.join(PAGES, `${name}.html`)).href;
  const problems = [];
  page.on("console", (message) => problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("dialog", (dialog) => problems.push(dialog.message()));
  page.on("request", (request) => request.url() !== url && problems.push(request.url()));
  await page.goto(url);
  await page.waitForSelector("footer");
  await use(page);
  assert.deepEqual(problems, []);
  await page.close();
}

/**
 * A point in a card's chart, with both fractions counted from its origin.
 * @param {Page} page
 * @param {string} card
 * @param {number} across
 * @param {number} up
 * @returns {Promise<[number, number]>}
 */
async function pointIn(page, card, across, up) {
  const chart = page.locator(`${card} .chart`);
  await chart.scrollIntoViewIfNeeded();
  const { x, y, width, height } = await chart.boundingBox();
  return [
    x + MARGIN.left + across * (width - MARGIN.left - MARGIN.right),
    y + MARGIN.top + (1 - up) * (height - MARGIN.top - MARGIN.bottom),
  ];
}

/**
 * The tooltip's text at a point of a chart, or nothing if there is none.
 * @param {Parameters<typeof pointIn>} place
 */
async function tipAt(...place) {
  const [page] = place;
  await page.mouse.move(...(await pointIn(...place)));
  const tooltip = page.locator("#tooltip");
  return (await tooltip.isVisible()) ? tooltip.innerText() : "";
}

/**
 * @param {Page} page
 * @param {string} selector
 */
const textOf = (page, selector) => page.locator(selector).innerText();

for (const name of ["small", "too-big", "hostile", "empty", "large", "poplar"]) {
  for (const [colorScheme, width] of [
    ["light", 1280],
    ["dark", 360],
  ]) {
    test(`${name} is drawn ${colorScheme} and ${width} pixels wide`, () => {
      const check = async (/** @type {Page} */ page) => {
        const screenshot = path.join(PAGES, `${name}-${colorScheme}.png`);
        await page.screenshot({ path: screenshot, fullPage: true });
        assert.doesNotMatch(await textOf(page, "main"), /NaN|undefined|Infinity|null/);
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
        const background = await page.evaluate(() => getComputedStyle(document.body).background);
        assert.equal(Number(background.match(/\d+/)[0]) < 128, colorScheme === "dark");
      };
      return withPage(name, check, { colorScheme, viewport: { width, height: 800 } });
    });
  }
}

test("the verdict comes first, with what it leaves out", () =>
  withPage("too-big", async (page) => {
    const verdict = await textOf(page, "section >> nth=0");
    assert.match(verdict, /Cannot fit on 1 × ipu2[^]*too much[^]*leaves out code, stacks/);
  }));

test("hovering names ops and tensors", () =>
  withPage("small", async (page) => {
    assert.match(await tipAt(page, "#live", 0.5, 0.5), /^rectify[^]*1,024 B[^]*1,536 B/);
    assert.match(await tipAt(page, "#map", 0.1, 0.4), /^wide\nfloat32\[32, 8\][^]*MatMul expand/);
    assert.match(await tipAt(page, "#map", 0.5, 0.4), /^rectified/);
    assert.match(await tipAt(page, "#map", 0.1, 0.95), /^input[^]*the host/);
    assert.equal(await tipAt(page, "#map", 0.5, 0.95), "");
  }));

test("a click or an arrow key chooses the step whose tensors are listed", () =>
  withPage("small", async (page) => {
    assert.match(await textOf(page, "#tensors"), /at the peak[^]*wide[^]*input/);
    await page.mouse.click(...(await pointIn(page, "#live", 0.9, 0.5)));
    assert.match(await textOf(page, "#tensors"), /at step 2[^]*rectified[^]*output/);
    await page.keyboard.press("ArrowLeft");
    assert.match(await textOf(page, "#tensors"), /at step 1/);
    await page.getByText("Go to the peak").click();
    assert.match(await textOf(page, "#tensors"), /at the peak/);
  }));

test("a tap names an op", () => {
  const tap = async (/** @type {Page} */ page) => {
    await page.touchscreen.tap(...(await pointIn(page, "#live", 0.9, 0.5)));
    assert.match(await textOf(page, "#tooltip:visible"), /^reduce/);
  };
  return withPage("small", tap, { hasTouch: true, viewport: { width: 360, height: 800 } });
});

test("hostile names stay text", () =>
  withPage("hostile", async (page) => {
    const markup = '</script><!--<script><img src=x onerror="window.broken=1">';
    assert((await tipAt(page, "#live", 0.5, 0.5)).startsWith(markup));
    assert((await tipAt(page, "#map", 0.5, 0.4)).startsWith(markup));
    assert.equal(await page.locator("img").count(), 0);
    assert.equal(await page.locator("script").count(), 2);
    assert.equal(await page.evaluate(() => "broken" in window), false);
  }));

test("any one of 10,000 ops can be reached, on a page that stays small", () =>
  withPage("large", async (page) => {
    assert((await page.locator("*").count()) < 1500);
    assert.match(await textOf(page, "#tensors"), /tensor_7777/);
    await page.getByText("Zoom to peak").click();
    assert.match(await tipAt(page, "#live", 0.5, 0.5), /^op_7778\n.*on IPU 1/);
    assert.match(await tipAt(page, "#map", 0.5, 0.9), /^tensor_7777/);

    await page.locator("#live").getByText("Reset").click();
    await page.mouse.move(...(await pointIn(page, "#live", 0.2, 0.5)));
    await page.mouse.down();
    await page.mouse.move(...(await pointIn(page, "#live", 0.21, 0.5)));
    await page.mouse.up();
    assert.match(await tipAt(page, "#live", 0.25, 0.5), /^op_20[123]\d\n/);

    await page.locator("#ops").getByText("Show more").click();
    assert.equal(await page.locator("#ops tbody tr").count(), 56);
  }));

test("a Poplar profile shows its tiles and says what it lacks", () =>
  withPage("poplar", async (page) => {
    assert.match(await textOf(page, ".verdict"), /no steps, tensors or cycles/);
    assert.match(await tipAt(page, "#tiles", 0.75, 0.5), /^Tile 4\nIPU 1[^]*500,000 B/);
  }));
