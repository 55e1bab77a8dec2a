"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const box = document.getElementById("parallel");
const canvas = box.querySelector("canvas"), svg = box.querySelector("svg");
const everyRun = data.status.map((_, run) => run);
const scores = data.axes.at(-1).at;
const brushes = new Map(); // axis → [low, high], from 0 to 1
const TOP = 34, BOTTOM = 14, SIDE = 80, ROWS_SHOWN = 500;
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [230, 210, 30]];
let sortBy = data.sort, descending = data.descending;

const xOf = axis => SIDE + axis * (box.clientWidth - 2 * SIDE) / Math.max(1, data.axes.length - 1);
const yOf = at => TOP + (1 - at) * (box.clientHeight - TOP - BOTTOM);
const isKept = run => [...brushes].every(([axis, [low, high]]) => {
  const at = data.axes[axis].at[run];
  return at !== null && low <= at && at <= high;
});

// Text is only ever set as text, so that no name can become markup.
function add(parent, tag, attributes = {}, text = "") {
  const node = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function colourOf(run) {
  if (scores[run] === null) return data.status[run] === "diverged" ? "#d55e00" : "#999";
  const place = 3.999 * scores[run], from = VIRIDIS[Math.floor(place)], to = VIRIDIS[Math.floor(place) + 1];
  return `rgb(${from.map((value, channel) => value + (to[channel] - value) * (place % 1))})`;
}

function drawLines() {
  canvas.width = box.clientWidth * devicePixelRatio;
  canvas.height = box.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d"), kept = everyRun.filter(isKept);
  pen.scale(devicePixelRatio, devicePixelRatio);
  kept.sort((a, b) => (data.descending ? 1 : -1) * (scores[a] - scores[b]));
  for (const [runs, colour] of [[everyRun.filter(run => !isKept(run)), () => "#ddd"], [kept, colourOf]]) {
    pen.globalAlpha = Math.max(0.15, Math.min(0.9, 8 / Math.sqrt(runs.length)));
    pen.lineWidth = runs.length < 300 ? 1.5 : 0.7;
    for (const run of runs) {
      pen.strokeStyle = colour(run);
      pen.setLineDash(scores[run] === null ? [3, 3] : []);
      pen.beginPath();
      // A line breaks at a factor that its run does not use.
      let drawing = false;
      data.axes.forEach(({at}, axis) => {
        if (at[run] !== null) pen[drawing ? "lineTo" : "moveTo"](xOf(axis), yOf(at[run]));
        drawing = at[run] !== null;
      });
      pen.stroke();
    }
  }
}

function drawAxes() {
  svg.replaceChildren();
  const cut = (text, length) => text.length > length ? text.slice(0, length - 1) + "…" : text;
  data.axes.forEach(({name, ticks}, axis) => {
    const x = xOf(axis), raised = data.axes.length > 8 && axis % 2;
    add(svg, "line", {x1: x, x2: x, y1: yOf(0), y2: yOf(1), stroke: "#444"});
    add(svg, "text", {x, y: raised ? 9 : 21, "text-anchor": "middle", class: "name"}, cut(name, 22));
    for (const [at, label] of ticks) add(svg, "text", {x: x - 5, y: yOf(at) + 4, "text-anchor": "end"}, cut(label, 13));
    const brush = add(svg, "rect", {x: x - 7, width: 14, class: "brush"});
    const handle = add(svg, "rect", {x: x - 16, y: TOP - 10, width: 32, height: yOf(0) - TOP + 20, class: "handle"});
    const showBrush = () => {
      const [low, high] = brushes.get(axis) ?? [0, 0];
      brush.setAttribute("y", yOf(high));
      brush.setAttribute("height", yOf(low) - yOf(high));
    };
    const pointed = event => (yOf(0) - event.clientY + svg.getBoundingClientRect().top) / (yOf(0) - TOP);
    showBrush();
    handle.onpointerdown = down => {
      handle.setPointerCapture(down.pointerId);
      const start = pointed(down);
      brushes.delete(axis);
      handle.onpointermove = move => {
        brushes.set(axis, [Math.min(start, pointed(move)), Math.max(start, pointed(move))]);
        showBrush();
        drawLines();
      };
    };
    handle.onpointerup = () => {
      handle.onpointermove = null;
      showBrush();
      drawLines();
      drawTable();
    };
  });
}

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
    for (const {values} of data.columns) {
      const value = values[run], isNumber = typeof value === "number";
      add(row, "td", {}, isNumber && !Number.isInteger(value) ? Number(value.toPrecision(4)) : value ?? "");
    }
  }
  document.getElementById("selected").textContent =
    `${runs.length} of ${everyRun.length} runs` + (runs.length > ROWS_SHOWN ? `; the first ${ROWS_SHOWN} are listed.` : ".");
}

const headings = add(document.querySelector("#runs thead"), "tr");
data.columns.forEach(({name}, index) => {
  add(add(headings, "th"), "button", {type: "button"}, name).onclick = () => {
    descending = index === sortBy && !descending;
    sortBy = index;
    drawTable();
  };
});
document.getElementById("copy")?.addEventListener("click", event => {
  event.preventDefault();
  const recipe = document.getElementById("recipe");
  getSelection().selectAllChildren(recipe);
  navigator.clipboard?.writeText(recipe.textContent).then(() => { event.target.textContent = "Copied"; }, () => {});
});
box.hidden = data.axes.length < 2;
new ResizeObserver(() => { drawAxes(); drawLines(); }).observe(box);
drawTable();
