// Draws one rail's pairs. A large rail is drawn in blocks of ports, each with its worst pair, and a
// click zooms in. Names are only ever set as text.
"use strict";
const MOST_CELLS = 50;
const FAILED = { colour: "#a3131b", words: "failed" };
const COLOURS = ["#b9d5ea", "#7fb0d6", "#f6e08c", "#f2994a"];

const byId = (id) => document.getElementById(id);
const rails = JSON.parse(byId("data").textContent);

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// The bounds between the colours from best to worst, and how to compare and word a value.
function scaleOf(rail, kind) {
  const round = (value) => Number(value.toPrecision(3));
  const values = rail[kind].map((trial) => trial[2]).filter((value) => value > 0);
  const median = values.sort((a, b) => a - b)[values.length >> 1] || 1;
  if (kind === "reach") {
    const words = (value) => `${round(value)} \u00b5s`;
    return { bounds: [1.5 * median, 2 * median, 4 * median], sign: 1, past: "over", words };
  }
  const usual = rail.usual || median;
  const least = rail.least || 0.9 * usual;
  const words = (value) => (value < 1 ? `${round(value * 1000)} Mb/s` : `${round(value)} Gb/s`);
  return { bounds: [(usual + least) / 2, least, least / 2], sign: -1, past: "under", words };
}

function drawLegend(scale) {
  const legend = byId("legend");
  legend.replaceChildren();
  const bounds = scale.bounds.map((bound) => `${scale.past} ${scale.words(bound)}`);
  const entries = ["usual", ...bounds].map((words, i) => ({ colour: COLOURS[i], words }));
  for (const { colour, words } of [...entries, FAILED, { colour: "#f1f2f4", words: "not paired" }]) {
    const entry = add(legend, "span", {});
    add(entry, "i", { style: `background: ${colour}` });
    entry.append(words);
  }
}

// An axis names the first port of each block, or its first faulty one.
function labelsOf(rail, first, count, step) {
  const labels = [];
  for (let at = first; at < Math.min(first + count, rail.ports.length); at += step) {
    const end = Math.min(at + step, first + count, rail.ports.length);
    const faulty = rail.faulty.slice(at, end).indexOf(1);
    const more = end - at > 1 ? ` (+${end - at - 1})` : "";
    const name = rail.ports[at + Math.max(faulty, 0)];
    const short = name.endsWith(` ${rail.name}`) ? name.slice(0, -rail.name.length - 1) : name;
    labels.push({ text: short + more, faulty: faulty >= 0 });
  }
  return labels;
}

function draw(top = 0, left = 0, count = Infinity) {
  const rail = rails[byId("rail").value];
  const kind = byId("kind").value;
  byId("whole").hidden = count === Infinity;
  count = Math.min(count, rail.ports.length);
  const scale = scaleOf(rail, kind);
  const step = Math.ceil(count / MOST_CELLS);
  const badness = (value) => (value < 0 ? Infinity : scale.sign * value);
  drawLegend(scale);
  byId("hint").textContent = step === 1 ? "A cell is a pair of ports, in its worse direction."
    : `A cell is the worst pair between two blocks of ${step} ports. Click one to zoom in.`;

  const worst = new Map();
  for (const [a, b, value] of rail[kind]) {
    for (const [from, to] of [[a, b], [b, a]]) {
      if (from < top || from >= top + count || to < left || to >= left + count) continue;
      const [row, column] = [Math.floor((from - top) / step), Math.floor((to - left) / step)];
      const key = row * MOST_CELLS + column;
      if (!worst.has(key) || badness(value) > badness(worst.get(key).value)) {
        worst.set(key, { row, column, from, to, value });
      }
    }
  }

  const rows = labelsOf(rail, top, count, step);
  const columns = labelsOf(rail, left, count, step);
  const size = Math.max(15, Math.min(40, Math.floor(480 / Math.max(rows.length, columns.length))));
  const map = byId("map");
  map.replaceChildren();
  map.setAttribute("class", step > 1 ? "blocks" : "");
  add(map, "path", { d: `M0 0h${columns.length * size}v${rows.length * size}H0z`, fill: "#f1f2f4" });
  const label = ({ text, faulty }, place) => add(map, "text", {
    "class": faulty ? "faulty" : "", "dominant-baseline": "central", ...place }, text);
  rows.forEach((row, i) => label(row, { "x": -6, "y": (i + 0.5) * size, "text-anchor": "end" }));
  columns.forEach((column, i) =>
    label(column, { transform: `translate(${(i + 0.5) * size} -6) rotate(-60)` }));
  for (const { row, column, from, to, value } of worst.values()) {
    const level = scale.bounds.filter((bound) => badness(value) > badness(bound)).length;
    const { colour, words } = value < 0 ? FAILED
      : { colour: COLOURS[level], words: value ? scale.words(value) : "passed" };
    const cell = add(map, "rect", {
      x: column * size, y: row * size, width: size - 1, height: size - 1, fill: colour });
    add(cell, "title", {}, `${rail.ports[from]} with ${rail.ports[to]}: ${words}`);
    if (step > 1) cell.onclick = () => draw(top + row * step, left + column * step, step);
  }
  const box = map.getBBox();
  map.setAttribute("viewBox", `${box.x - 2} ${box.y - 2} ${box.width + 4} ${box.height + 4}`);
  map.setAttribute("width", box.width + 4);
}

const faults = rails.map((rail) => rail.faulty.filter(Boolean).length);
rails.forEach((rail, i) => add(byId("rail"), "option", { value: i },
  (rail.name || "the job's ports") + (faults[i] ? ` (${faults[i]} faulty)` : "")));
add(byId("kind"), "option", { value: "reach" }, "failures and round trips");
if (rails.some((rail) => rail.speed.length)) add(byId("kind"), "option", { value: "speed" }, "bandwidth");
if (rails.length) {
  // Start where there is the most to see.
  const first = faults.indexOf(Math.max(...faults));
  byId("rail").value = first;
  if (rails[first].speed.length && rails[first].reach.every((trial) => trial[2] >= 0)) {
    byId("kind").value = "speed";
  }
  byId("rail").onchange = byId("kind").onchange = byId("whole").onclick = () => draw();
  draw();
}
