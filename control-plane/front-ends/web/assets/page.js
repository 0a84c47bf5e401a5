// Small comforts on every page. The scripts are served as one module, and no page needs them.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

/** Calls `act` with the element that an event of this kind happened in. */
function on(kind, selector, act, options) {
  document.addEventListener(kind, (event) => {
    const element = event.target.closest?.(selector);
    if (element) act(element, event);
  }, options);
}

/** Calls `act` now, and whenever the page has been brought up to date. */
function onRender(act) {
  document.addEventListener("rendered", act);
  act();
}

const clock = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const twoDigits = (number) => String(number).padStart(2, "0");

function localTime(at) {
  const midnight = (date) => new Date(date).setHours(0, 0, 0, 0);
  const now = new Date();
  const days = Math.round((midnight(at) - midnight(now)) / 864e5);
  const year = at.getFullYear() === now.getFullYear() ? undefined : "numeric";
  const day = ["Yesterday", "Today", "Tomorrow"][days + 1] ?? at.toLocaleDateString("en", { year, month: "short", day: "numeric" });
  return `${day} ${clock.format(at)}`;
}

function duration(seconds) {
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(seconds / unit));
  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${twoDigits(minutes % 60)}m`;
  return minutes ? `${minutes}m ${twoDigits(seconds % 60)}s` : `${seconds}s`;
}

let renderedAt;
onRender(() => {
  renderedAt = Date.now();
  for (const time of all("time[datetime]")) {
    time.title = time.dateTime;
    time.textContent = localTime(new Date(time.dateTime));
  }
});

setInterval(() => {
  for (const counter of all("[data-elapsed]")) {
    counter.textContent = duration(Math.floor((Number(counter.dataset.elapsed) + Date.now() - renderedAt) / 1000));
  }
}, 1000);

setTimeout(() => document.querySelector("[data-flash]")?.remove(), 6000);

// Loading the page again must not make a second token.
if (document.querySelector("[data-once]")) history.replaceState(null, "", location.href);

on("click", "[data-back]", () => history.back());

on("click", "[data-copy]", async (button) => {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  // There is no clipboard on plain HTTP, where the text stays selected.
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(code.textContent);
  button.toggleAttribute("data-copied", true);
  setTimeout(() => button.removeAttribute("data-copied"), 1500);
});

on("change", "form[data-instant]", (form) => form.requestSubmit());

// A second tap must not start a second run.
on("submit", "form[method=post]", (form, event) => {
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) event.preventDefault();
  else form.ariaBusy = "true";
});
addEventListener("pageshow", () => all("form[aria-busy]").forEach((form) => (form.ariaBusy = null)));

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
});
