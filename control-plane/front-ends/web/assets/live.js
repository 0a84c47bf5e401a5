// Keeps a page up to date. The server says when something changed; the page is then fetched again
// and only its differences are applied, so focus, scrolling and what was typed all stay.

/** Attributes that belong to the visitor, not the server. */
const OWN_ATTRIBUTES = new Set(["open", "style", "aria-busy"]);

function morph(old, fresh) {
  // What is half typed into one form must never end up in another.
  const identity = (node) => node.getAttribute?.("data-key") ?? node.getAttribute?.("action");
  if (old.nodeName !== fresh.nodeName || identity(old) !== identity(fresh)) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !OWN_ATTRIBUTES.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !OWN_ATTRIBUTES.has(name)) old.setAttribute(name, value);
  }
  const children = [...fresh.childNodes];
  const keys = new Set(children.map(identity));
  for (const child of [...old.children]) if (identity(child) && !keys.has(identity(child))) child.remove();
  children.forEach((child, index) => {
    const present = old.childNodes[index];
    const key = identity(child);
    const same = key && [...old.children].find((other) => identity(other) === key);
    if (same && same !== present) old.insertBefore(same, present ?? null);
    if (same) morph(same, child);
    else if (!present || key || identity(present)) old.insertBefore(child, present ?? null);
    else morph(present, child);
  });
  while (old.childNodes.length > children.length) old.lastChild.remove();
}

/**
 * Listens to `url()` while the tab is in view, as a browser has only six connections to a server.
 * `hear` returns true once it has heard enough.
 */
function listen(url, hear, onTouch = () => {}) {
  let source, retry, isDone;
  const stop = () => (source?.close(), clearTimeout(retry));
  const start = () => {
    stop();
    if (isDone || document.hidden || !url()) return;
    source = new EventSource(url());
    source.onopen = () => onTouch(true);
    source.onmessage = ({ data }) => (isDone = hear(JSON.parse(data))) && stop();
    source.onerror = () => {
      stop();
      retry = setTimeout(() => (onTouch(false), start()), 2000);
    };
  };
  document.addEventListener("visibilitychange", start);
  addEventListener("pagehide", stop);
  addEventListener("pageshow", (event) => event.persisted && start());
  start();
}

let isStale = false;
let isRefreshing = false;

async function refresh() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isStale) {
    isStale = false;
    const began = Date.now();
    const response = await fetch(location.href).catch(() => null);
    if (response?.redirected) return location.reload();
    const html = response?.ok && (await response.text().catch(() => null));
    if (!html) break;
    const page = new DOMParser().parseFromString(html, "text/html");
    morph(document.querySelector("main"), page.querySelector("main"));
    document.title = page.title;
    document.dispatchEvent(new Event("rendered"));
    // A page that is slow to make is asked for less often.
    await new Promise((resolve) => setTimeout(resolve, 3 * (Date.now() - began)));
  }
  isRefreshing = false;
}

const offline = document.getElementById("offline");
listen(
  () => document.querySelector("main").dataset.live,
  () => void refresh(),
  (isInTouch) => {
    // A failure may be a sign-in that has ended, and a return may follow missed news.
    if (!isInTouch || !offline.hidden) refresh();
    offline.hidden = isInTouch;
  },
);
