// As pages.mjs, for the pages on which a team is set up, and for what their forms answer.
import assert from "node:assert/strict";
import { given, inChromium, look, signIn } from "./harness.mjs";

const OF_TEAM = [
  "projects", "projects/shop", "plugins", "plugins/export", "artifacts", "artifacts/etl.jar", "api?q=backfill", "api/Backfill",
  "settings", "settings/variables", "settings/connections?edit=dw", "settings/limits", "settings/retention", "access?edit=dana", "access/groups", "password",
  "pools", "pools/main", "backfills", "backfills/1", "map", "alerts", "audit",
];
const OF_OPERATOR = { installation: "/ui/installation", usage: "/ui/teams/sales/usage", asked: "/ui/teams/finance/backfills/1" };

await inChromium(async (open) => {
  const page = await open();
  const go = (path) => page.goto(`/ui/teams/sales/${path}`);
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  await look(page, "invitation", "/ui/login/invitation");
  await signIn(page, "ada");
  for (const path of OF_TEAM) await look(page, path.split("?")[0].replace("/", "-"), `/ui/teams/sales/${path}`);

  await go("backfills/new?project=shop&flow=revenue");
  await page.getByLabel("First date").fill("2026-03-05");
  await page.getByLabel("Last date").fill("2026-03-12");
  await page.getByLabel("Those that never ran").check();
  await press("Preview");
  await page.getByText("This would make").waitFor();
  await look(page, "preview");
  await page.getByLabel("Last date").fill("2026-12-31");
  await press("Start this backfill");
  await page.locator(".title .s-succeeded").waitFor();
  assert.match(await page.locator(".facts").innerText(), /2026-03-05 to 2026-03-12/, "what was previewed is what starts");

  await go("access/tokens");
  await page.getByLabel("Name").fill("portal");
  await press("Make the token");
  await page.locator("[data-once]").waitFor();
  await look(page, "tokens");
  await page.reload();
  assert.equal(await page.locator("[data-once]").count(), 0, "loading the page again makes no second token");
  const [question] = await Promise.all([page.waitForEvent("dialog"), press("Revoke portal")]);
  assert.match(question.message(), /^Revoke portal\?/);
  await page.getByText("Revoked it.").waitFor();

  await page.context().clearCookies();
  await page.goto(`/ui/login?token=${given.operator}`);
  for (const [name, path] of Object.entries(OF_OPERATOR)) await look(page, name, path);

  // The browser reports a page with the status 422 as an error, and this one is meant to have it.
  page.removeAllListeners("console");
  await go("projects");
  await page.locator("input[type=file]").setInputFiles(`${given.site}/broken.zip`);
  await press("Upload");
  await page.getByText("daily.flow.yaml:3").waitFor();
  await look(page, "diagnostics");
});
