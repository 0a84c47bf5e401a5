// One Chromium, and the checks that every page must pass.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const needed = (name) => process.env[name] ?? assert.fail(`$${name} is not set; see .ci/services/browser`);
const require = createRequire(`${needed("MILLRACE_TEST_NODE_MODULES")}/`);

/** What the Rust side of the test says. */
export const given = JSON.parse(process.argv[2]);
export const DESKTOP = { width: 1360, height: 850 };
export const PHONE = { width: 390, height: 800 };

const faults = [];

/** Calls `test` with a function that opens a page with no cookies. It fails if any check did. */
export async function inChromium(test) {
  const browser = await require("playwright-core").chromium.launch({
    executablePath: needed("MILLRACE_TEST_CHROMIUM"),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
  });
  try {
    await test(async (viewport = DESKTOP) => {
      const page = await (await browser.newContext({ baseURL: given.server, viewport })).newPage();
      page.setDefaultTimeout(90_000);
      const note = (what) => faults.push(`${page.url()}: ${what}`);
      page.on("console", (message) => message.type() === "error" && note(message.text()));
      page.on("pageerror", note);
      page.on("dialog", (dialog) => (dialog.type() === "confirm" || note("a script ran"), dialog.accept()));
      page.on("request", (request) => request.url().startsWith(given.server) || note(`it fetched ${request.url()}`));
      return page;
    });
  } finally {
    await browser.close();
    faults.forEach((fault) => console.error(fault));
  }
  assert.equal(faults.length, 0, "some pages are at fault");
}

export async function signIn(page, name) {
  await page.goto("/ui");
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Password").fill(given.password);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByRole("heading", { name: "Overview" }).waitFor();
}

/** Notes each serious violation that axe finds, and a page that is wider than its window. */
export async function check(page) {
  await page.evaluate(`window.axe || (() => { ${require("axe-core").source} })(); 0`);
  const { violations } = await page.evaluate(() => axe.run({ resultTypes: ["violations"] }));
  for (const { id, nodes } of violations.filter(({ impact }) => ["serious", "critical"].includes(impact))) {
    faults.push(`${page.url()}: ${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].failureSummary}`);
  }
  if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) faults.push(`${page.url()}: it scrolls sideways`);
}

const LOOKS = [
  ["desktop", DESKTOP, "light", true],
  ["desktop", DESKTOP, "dark", false],
  ["phone", PHONE, "light", false],
  ["phone", PHONE, "dark", true],
];
const folder = process.env.MILLRACE_SCREENSHOTS;

/** Checks the page at `path`, or without one, the page that is open. */
export async function look(page, name, path) {
  for (const [device, viewport, colorScheme, isChecked] of LOOKS.filter((look) => look[3] || folder)) {
    const isResized = page.viewportSize().width !== viewport.width;
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    if (path && (isResized || colorScheme === "light")) await page.goto(path);
    if (isChecked) await check(page);
    if (folder) await page.screenshot({ path: `${folder}/${name}-${device}-${colorScheme}.png`, fullPage: name !== "large" });
  }
}
