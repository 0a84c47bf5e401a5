// Checks every page, light on a desktop and dark on a phone. If $MILLRACE_SCREENSHOTS names a
// folder, pictures of all four combinations are saved there.
import { given, inChromium, look, signIn } from "./harness.mjs";

const { failed, approval, running, grouped, large } = given.runs;
const flow = "/flows/warehouse/nightly";

/** By name, below the team. */
const OF_TEAM = {
  overview: "",
  flows: "/flows",
  search: "/search?q=publish",
  runs: "/runs",
  flow,
  start: `${flow}/start`,
  source: `${flow}/source`,
  changes: "/flows/shop/nightly/source?since=1",
  run: `/runs/${failed}`,
  timeline: `/runs/${failed}?view=timeline`,
  approval: `/runs/${approval}`,
  grouped: `/runs/${grouped}`,
  large: `/runs/${large}`,
  job: `/runs/${failed}/jobs/revenue`,
  "job-running": `/runs/${running}/jobs/sessionize`,
  "log-search": `/runs/${failed}/jobs/revenue?find=stage`,
  rerun: `/runs/${failed}/rerun?from=revenue`,
  mark: `/runs/${failed}/jobs/revenue/mark`,
  cancel: `/runs/${running}/cancel`,
};
const OF_OPERATOR = {
  teams: "/ui/teams?date=2026-03-10",
  empty: "/ui/teams/marketing",
};

await inChromium(async (open) => {
  const page = await open();
  await look(page, "sign-in", "/ui/login");
  await signIn(page, "ada");
  for (const [name, path] of Object.entries(OF_TEAM)) await look(page, name, `/ui/teams/sales${path}`);
  await page.goto(`/ui/login?token=${given.operator}`);
  for (const [name, path] of Object.entries(OF_OPERATOR)) await look(page, name, path);
});
