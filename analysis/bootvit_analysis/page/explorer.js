"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const box = document.getElementById("parallel");
const canvas = box.querySelector("canvas"), svg = box.querySelector("svg");
const everyRun = data.status.map((_, run) => run);
const scoreAxis = data.axes.at(-1), scoreColumn = data.columns[scoreAxis.column];
const brushes = new Map(); // axis → [low, high], from 0 to 1
const ROWS_SHOWN = 500, KEY_STEP = 0.05;
const SLIP = 5; // pixels that a click may move and still be a click
const UPRIGHT_ROOM = 96; // pixels that an upright axis needs for its labels; with less, the axes lie flat
const VIRIDIS = [[88, 30, 120], [59, 82, 139], [33, 145, 140], [94, 201, 98], [230, 210, 30]];
let sortBy = data.sort, descending = data.descending;
let plot; // where things lie at the present width

const inRange = (axis, [low, high], run) => {
  const at = data.axes[axis].at[run];
  return at !== null && low - 1e-3 <= at && at <= high + 1e-3;
};
const isKept = run => [...brushes].every(([axis, range]) => inRange(axis, range, run));
const clamped = at => Math.max(0, Math.min(1, at));

// Text is only ever set as text, so that no name can become markup.
function add(parent, tag, attributes = {}, text = "") {
  const node = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function written(value, decimals = null) {
  if (typeof value !== "number") return String(value ?? "");
  const short = Number.isInteger(value) && Math.abs(value) < 1e9 ? value : Number(value.toPrecision(4));
  const text = decimals !== null ? value.toFixed(decimals) : Math.abs(short) < 1e9 ? String(short) : short.toExponential();
  return text.replaceAll("-", "−");
}

// The plot

function measure(width) {
  const count = data.axes.length, flat = width / count < UPRIGHT_ROOM || width < 500;
  if (flat) {
    const step = 62, first = 24, length = width - 48;
    const point = (axis, at) => [first + at * length, 22 + axis * step];
    return {flat, width, height: count * step - 16, length, room: length, point, at: ([x]) => (x - first) / length};
  }
  const side = Math.min(100, width / count * 0.8), step = (width - 2 * side) / Math.max(1, count - 1), top = 48, length = 310;
  const point = (axis, at) => [side + axis * step, top + (1 - at) * length];
  return {flat, width, height: 372, length, room: Math.min(step, 2 * side) - 8, point, at: ([, y]) => 1 - (y - top) / length};
}

function colourOf(run) {
  const at = scoreAxis.at[run];
  if (at === null) return data.status[run] === "diverged" ? "#d55e00" : "#999";
  const place = 3.999 * clamped(at), from = VIRIDIS[Math.floor(place)], to = VIRIDIS[Math.floor(place) + 1];
  return `rgb(${from.map((value, channel) => value + (to[channel] - value) * (place % 1))})`;
}

function drawLines() {
  const sharpness = Math.max(2, devicePixelRatio);
  canvas.width = plot.width * sharpness;
  canvas.height = plot.height * sharpness;
  const pen = canvas.getContext("2d"), kept = everyRun.filter(isKept);
  pen.scale(sharpness, sharpness);
  kept.sort((a, b) => (data.descending ? 1 : -1) * (scoreAxis.at[a] - scoreAxis.at[b]));
  for (const [runs, colour] of [[everyRun.filter(run => !isKept(run)), () => "#88888838"], [kept, colourOf]]) {
    pen.globalAlpha = Math.max(0.15, Math.min(0.9, 7 / Math.sqrt(runs.length)));
    pen.lineWidth = runs.length < 300 ? 1.3 : 0.7;
    for (const run of runs) {
      pen.strokeStyle = colour(run);
      pen.setLineDash(scoreAxis.at[run] === null ? [3, 3] : []);
      pen.beginPath();
      // A line breaks at a factor that its run does not use.
      let drawing = false;
      data.axes.forEach(({at}, axis) => {
        if (at[run] !== null) pen[drawing ? "lineTo" : "moveTo"](...plot.point(axis, at[run]));
        drawing = at[run] !== null;
      });
      pen.stroke();
    }
  }
}

// A text that is too long loses its middle, since names tend to differ at their ends.
function addText(text, room, attributes) {
  const node = add(svg, "text", attributes, text), letters = [...text];
  for (let keep = Math.min(60, letters.length >> 1); keep > 0 && node.getComputedTextLength() > room; keep--) {
    node.textContent = [...letters.slice(0, keep), "…", ...letters.slice(-keep)].join("");
  }
  return node;
}

function drawName(name, axis) {
  const [x, y] = plot.point(axis, plot.flat ? 0 : 1);
  if (plot.flat) return addText(name, plot.room, {x, y: y - 9, class: "name"});
  const look = {x, "text-anchor": "middle", class: "name"}, whole = addText(name, plot.room, {...look, y: y - 14});
  const space = Math.max(name.lastIndexOf(" ", name.length * 0.7), name.indexOf(" "));
  if (whole.textContent === name || space < 0) return;
  whole.remove();
  addText(name.slice(0, space), plot.room, {...look, y: y - 31});
  addText(name.slice(space + 1), plot.room, {...look, y: y - 14});
}

function drawTicks(ticks, axis) {
  const room = plot.flat ? Math.max(70, plot.length / ticks.length - 8) : Math.min(plot.room, plot.point(0, 0)[0] - 8);
  let last = null;
  for (const [at, label] of ticks) {
    const [x, y] = plot.point(axis, at);
    const node = addText(label, room, plot.flat ? {x, y: y + 18, "text-anchor": "middle"} : {x: x - 8, y: y + 4, "text-anchor": "end"});
    const half = node.getComputedTextLength() / 2;
    if (plot.flat) node.setAttribute("x", Math.max(half, Math.min(plot.width - half, x)));
    const own = node.getBBox();
    if (last && (plot.flat ? own.x < last.x + last.width + 4 : own.y + own.height > last.y)) node.remove();
    else last = own;
  }
}

// The rectangle around part of an axis, reaching out sideways and beyond its ends by so many pixels.
function around(axis, [low, high], sideways, beyond) {
  const [x0, y0] = plot.point(axis, low), [x1, y1] = plot.point(axis, high);
  const [wider, taller] = plot.flat ? [beyond, sideways] : [sideways, beyond];
  return {x: x0 - wider, y: y1 - taller, width: x1 - x0 + 2 * wider, height: y0 - y1 + 2 * taller};
}

function drawPlot(width) {
  plot = measure(width);
  box.style.height = `${plot.height}px`;
  box.classList.toggle("flat", plot.flat);
  svg.setAttribute("viewBox", `0 0 ${width} ${plot.height}`);
  svg.replaceChildren();
  data.axes.forEach(({name, ticks}, axis) => {
    const [x1, y1] = plot.point(axis, 0), [x2, y2] = plot.point(axis, 1);
    add(svg, "line", {x1, y1, x2, y2});
    drawName(name, axis);
    drawTicks(ticks, axis);
    const slider = {role: "slider", tabindex: 0, "aria-label": name, "aria-valuemin": 0, "aria-valuemax": 1};
    const handle = add(svg, "rect", {...around(axis, [0, 1], 20, 10), ...slider, class: "handle"});
    add(handle, "title", {}, name);
    followPointer(handle, axis);
    handle.onkeydown = event => followKey(event, axis);
  });
  drawBrushes();
}

function drawBrushes() {
  svg.querySelectorAll(".brush").forEach(node => node.remove());
  for (const [axis, range] of brushes) add(svg, "rect", {...around(axis, range, 7, 2), class: "brush"});
  svg.querySelectorAll(".handle").forEach((handle, axis) => {
    handle.setAttribute("aria-valuenow", brushes.get(axis)?.[1] ?? 1);
    handle.setAttribute("aria-valuetext", brushes.has(axis) ? boundsOf(axis) : "all");
  });
  drawLines();
}

// Selecting

function select(axis, range) {
  if (range) brushes.set(axis, range);
  else brushes.delete(axis);
  drawBrushes();
  drawSelection();
  drawTable();
}

function followPointer(handle, axis) {
  const pointed = event => {
    const {left, top} = svg.getBoundingClientRect();
    return plot.at([event.clientX - left, event.clientY - top]);
  };
  handle.onpointerdown = down => {
    if (!down.isPrimary || down.button) return;
    handle.setPointerCapture(down.pointerId);
    const start = pointed(down), before = brushes.get(axis);
    let range = null;
    handle.onpointermove = move => {
      const now = pointed(move);
      if (!range && Math.abs(now - start) * plot.length < SLIP) return;
      range = [clamped(Math.min(start, now)), clamped(Math.max(start, now))];
      brushes.set(axis, range);
      drawBrushes();
    };
    const end = outcome => {
      handle.onpointermove = handle.onpointerup = handle.onpointercancel = null;
      select(axis, outcome);
    };
    handle.onpointerup = () => end(range);
    handle.onpointercancel = () => end(before); // the browser took the gesture, to scroll with it
  };
}

function followKey(event, axis) {
  const direction = {ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1}[event.key];
  if (!direction && event.key !== "Escape") return;
  event.preventDefault();
  if (!direction) return select(axis, null);
  // On an axis of a few values, each press passes one.
  const places = new Set(data.axes[axis].at.filter(at => at !== null));
  const evenly = places.size > 1 && [...places].every(at => Math.abs(at * (places.size - 1) - Math.round(at * (places.size - 1))) < 0.01);
  const step = direction * Math.max(KEY_STEP, evenly ? 1 / (places.size - 1) : 0);
  let [low, high] = brushes.get(axis) ?? [0, 1];
  if (event.shiftKey) low = Math.min(high, clamped(low + step));
  else high = Math.max(low, clamped(high + step));
  select(axis, low < 1e-6 && high > 1 - 1e-6 ? null : [low, high]);
}

// In the values of the runs that lie within them.
function boundsOf(axis) {
  const {at, column} = data.axes[axis], {values, decimals} = data.columns[column];
  const inside = everyRun.filter(run => inRange(axis, brushes.get(axis), run)).sort((a, b) => at[a] - at[b]);
  const texts = [...new Set(inside.map(run => written(values[run], decimals)))];
  if (!texts.length) return "a range that holds no run";
  const isRange = texts.length > 2 && inside.every(run => typeof values[run] === "number");
  return isRange ? `${texts[0]} to ${texts.at(-1)}` : texts.join(" or ");
}

// A run that serves several arms has a row for each, and counts once.
function described(runs) {
  const once = [...new Map(runs.map(run => [data.runs[run], run])).values()];
  const scores = once.map(run => scoreColumn.values[run]).filter(score => score !== null);
  const mean = scores.reduce((sum, score) => sum + score, 0) / scores.length;
  const count = `${once.length} of ${new Set(data.runs).size} runs`;
  return scores.length ? `${count}, with a mean ${scoreAxis.name} of ${written(mean, scoreColumn.decimals)}.` : `${count}.`;
}

function drawSelection() {
  const kept = everyRun.filter(isKept), list = document.getElementById("ranges");
  const more = kept.length > ROWS_SHOWN ? ` The first ${ROWS_SHOWN} are listed.` : "";
  document.getElementById("selected").textContent = described(kept) + more;
  document.getElementById("clear").hidden = !brushes.size;
  list.replaceChildren();
  for (const [axis, range] of brushes) {
    const {name} = data.axes[axis], item = add(list, "li", {}, `${name}: ${boundsOf(axis)}. `);
    if (brushes.size === 1) continue;
    item.append(`Alone it keeps ${described(everyRun.filter(run => inRange(axis, range, run)))} `);
    add(item, "button", {type: "button", "aria-label": `Clear ${name}`}, "Clear").onclick = () => select(axis, null);
  }
}

// The table

const kinds = data.columns.map(({values}) =>
  values.every(value => value === null || typeof value === "number") ? {class: "number"} : {});

function drawTable() {
  const [head, body] = document.getElementById("runs").children, runs = everyRun.filter(isKept);
  if (sortBy !== null) {
    const values = data.columns[sortBy].values;
    const order = (a, b) => typeof a === "number" && typeof b === "number" ? a - b : String(a).localeCompare(b, "en", {numeric: true});
    runs.sort((a, b) => (values[a] === null) - (values[b] === null) || (descending ? -1 : 1) * order(values[a], values[b]));
  }
  [...head.firstChild.children].forEach((cell, index) =>
    cell.setAttribute("aria-sort", index !== sortBy ? "none" : descending ? "descending" : "ascending"));
  body.replaceChildren();
  for (const run of runs.slice(0, ROWS_SHOWN)) {
    const row = add(body, "tr");
    data.columns.forEach(({values, decimals}, index) => add(row, "td", kinds[index], written(values[run], decimals)));
  }
}

const headings = add(document.querySelector("#runs thead"), "tr");
data.columns.forEach(({name}, index) => {
  const heading = add(headings, "th", kinds[index]);
  add(heading, "button", {type: "button"}, name);
  heading.onclick = () => {
    descending = index === sortBy && !descending;
    sortBy = index;
    drawTable();
  };
});
document.getElementById("clear").onclick = () => {
  brushes.clear();
  select(null, null);
  svg.querySelector(".handle").focus({preventScroll: true}); // or the focus would vanish with the button
};

if (data.axes.length < 2) {
  document.getElementById("chooser").hidden = true;
} else {
  // Not a ResizeObserver: drawing sets the plot's height, which would call it again.
  const redraw = () => box.clientWidth !== plot?.width && drawPlot(box.clientWidth);
  addEventListener("resize", redraw);
  addEventListener("beforeprint", () => drawPlot(PAPER));
  addEventListener("afterprint", redraw);
  redraw();
}
drawSelection();
drawTable();
