// Follows a log as it grows. The server sends it already escaped and coloured.

const MOST_KEPT = 600_000;
let shownLog;

function append(log, { html, offset, skipped, complete }) {
  const text = log.firstElementChild;
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  if (skipped) text.append("\n[… more than can be read was written here; download the log for all of it …]\n");
  text.insertAdjacentHTML("beforeend", html);
  for (let excess = text.textContent.length - MOST_KEPT; excess > 0; text.firstChild.remove()) {
    excess -= text.firstChild.textContent.length;
  }
  if (isAtEnd) log.scrollTop = log.scrollHeight;
  log.dataset.offset = offset;
  return complete;
}

onRender(() => {
  const log = document.querySelector("#log[data-offset]");
  if (!log || log === shownLog) return;
  shownLog = log;
  log.scrollTop = log.scrollHeight;
  const url = () => log.isConnected && log.dataset.follow && `${log.dataset.follow}&offset=${log.dataset.offset}`;
  listen(url, (piece) => append(log, piece));
});
