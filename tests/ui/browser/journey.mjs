// A project is uploaded and started, fails while it is watched, and is repaired from a phone.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { PHONE, check, given, inChromium, signIn } from "./harness.mjs";

const MARKUP = "<img src=x onerror=alert(1)>";
const press = (page, role, name) => page.getByRole(role, { name, exact: true }).first().click();
const becomes = (page, state) => page.locator("#state", { hasText: state }).waitFor();

await inChromium(async (open) => {
  const page = await open();
  await signIn(page, "<i>dana");
  await page.getByText("No flows yet").waitFor();
  assert.equal(await page.locator(".account b").innerText(), "<i>dana");

  await press(page, "link", "Projects");
  await page.locator("input[type=file]").setInputFiles(`${given.site}/shop.zip`);
  await press(page, "button", "Upload");
  await page.getByRole("heading", { name: "shop" }).waitFor();

  await press(page, "link", "Flows");
  await press(page, "link", "nightly");
  await press(page, "link", "Start");
  await page.getByLabel("note").fill(MARKUP);
  await press(page, "button", "Start run");
  await page.locator(".node.s-running").waitFor();
  const run = page.url();
  // Dragging the graph by a box does not open that box.
  await page.locator(".node").first().dragTo(page.locator(".node").first(), { sourcePosition: { x: 20, y: 20 }, targetPosition: { x: 60, y: 20 } });
  await page.getByLabel("Find a job").fill("half typed");

  const watcher = await open();
  await signIn(watcher, "victor");
  await watcher.goto(`${run}/jobs/extract`);
  await watcher.locator("#log", { hasText: MARKUP }).waitFor();
  await watcher.evaluate(() => (window.isSamePage = true));

  // Neither page is loaded again from here on.
  writeFileSync(`${given.site}/gate`, "");
  await becomes(page, "failed");
  await page.locator(".trouble pre", { hasText: "ERROR <script>" }).waitFor();
  assert.equal(await page.getByLabel("Find a job").inputValue(), "half typed");
  await check(page);
  await watcher.locator("#log .c1", { hasText: "ERROR" }).waitFor();
  await becomes(watcher, "failed");
  assert.equal(await watcher.locator("#log").innerText(), `${MARKUP}\nERROR <script>document.title = "owned"</script>\n`);
  assert.ok(await watcher.evaluate(() => window.isSamePage && !document.querySelector("main :is(img, script)")));

  assert.equal(await watcher.getByRole("link", { name: /Rerun|Mark/ }).count(), 0);
  const csrf = await watcher.locator("[name=csrf]").first().inputValue();
  const refusal = await watcher.request.post(`${run}/rerun`, { form: { csrf } });
  assert.equal(refusal.status(), 403);
  assert.match(await refusal.text(), /needs the role operator/);

  writeFileSync(`${given.site}/fixed`, "");
  await page.setViewportSize(PHONE);
  await press(page, "link", "Open log");
  await page.locator("#log", { hasText: "ERROR" }).waitFor();
  await press(page, "link", "Rerun from here");
  await press(page, "button", "Rerun 2 jobs");
  await becomes(page, "succeeded");
  await becomes(watcher, "succeeded");
  await check(watcher);

  await press(page, "button", "Menu");
  await press(page, "button", "Sign out");
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
});
