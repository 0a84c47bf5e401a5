// Pans and zooms drawings. Panning is scrolling, so touch and the arrow keys need nothing from here.

function fittingScale(canvas) {
  const { width, height } = canvas.firstElementChild.viewBox.baseVal;
  const tallest = parseFloat(getComputedStyle(canvas).maxHeight);
  return Math.min(1, (canvas.clientWidth - 2) / width, (tallest - 2) / height);
}

const scaleOf = (canvas) => canvas.firstElementChild.getBoundingClientRect().width / canvas.firstElementChild.viewBox.baseVal.width;

/** Keeps the point at `x`, `y` of the canvas where it is. */
function zoom(canvas, scale, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const drawing = canvas.firstElementChild;
  scale = Math.min(2, Math.max(scale, Math.min(0.2, fittingScale(canvas))));
  const change = scale / scaleOf(canvas);
  const [left, top] = [(canvas.scrollLeft + x) * change - x, (canvas.scrollTop + y) * change - y];
  Object.assign(drawing.style, { width: `${drawing.viewBox.baseVal.width * scale}px`, height: "auto" });
  canvas.scrollTo(left, top);
}

const framed = new WeakMap();
onRender(() => {
  for (const canvas of all(".canvas")) {
    const size = canvas.firstElementChild.getAttribute("viewBox");
    if (framed.get(canvas) === size) continue;
    framed.set(canvas, size);
    zoom(canvas, Math.max(0.75, fittingScale(canvas)), 0, 0);
    const focus = (canvas.querySelector(".focus") ?? canvas.querySelector(".node"))?.getBoundingClientRect();
    const view = canvas.getBoundingClientRect();
    if (focus) canvas.scrollBy(focus.x + focus.width / 2 - view.x - view.width / 2, focus.y + focus.height / 2 - view.y - view.height / 2);
  }
});

on("click", "[data-zoom]", (button) => {
  const canvas = button.closest(".graph").querySelector(".canvas");
  zoom(canvas, button.dataset.zoom === "fit" ? fittingScale(canvas) : scaleOf(canvas) * button.dataset.zoom);
});

on("wheel", ".canvas", (canvas, event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  const view = canvas.getBoundingClientRect();
  zoom(canvas, scaleOf(canvas) * Math.exp(-event.deltaY / 300), event.clientX - view.x, event.clientY - view.y);
}, { passive: false });

let dragged = 0;
on("pointerdown", ".canvas", () => (dragged = 0));
on("dragstart", ".canvas", (_, event) => event.preventDefault());
on("pointermove", ".canvas", (canvas, event) => {
  if (event.pointerType !== "mouse" || event.buttons !== 1) return;
  dragged += Math.hypot(event.movementX, event.movementY);
  canvas.scrollBy(-event.movementX, -event.movementY);
});

// A box that is dragged stays under the pointer, so letting go would open it. Enter has no `detail`.
on("click", ".canvas a", (_, event) => event.detail > 0 && dragged > 5 && event.preventDefault());
