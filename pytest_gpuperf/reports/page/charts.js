"use strict";

// Strings become text nodes, never markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}
const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function duration(seconds) {
  const units = [["s", 1], ["ms", 1e-3], ["us", 1e-6], ["ns", 1e-9]];
  const [unit, size] = units.find(([, size]) => seconds >= size) ?? units[3];
  return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

// On a log scale, so that twice as fast is as far from the middle as twice as slow.
function deltaBar({ ratio, limit }) {
  const half = 70;
  const at = (factor) => half + half * Math.tanh(2 * Math.log(factor));
  const reach = at(1 + (limit ?? 0)) - half;
  const title = limit == null ? "not judged" : `limit +${Number((100 * limit).toPrecision(2))}%`;
  return shape("svg", { width: 2 * half, height: 16, role: "img" },
    shape("title", {}, title),
    shape("rect", { class: "band", x: half - reach, width: 2 * reach, height: 16 }),
    shape("rect", { class: "mark", x: Math.min(half, at(ratio)), y: 4, height: 8,
      width: Math.abs(at(ratio) - half) }),
    shape("line", { class: "axis", x1: half, x2: half, y2: 16 }));
}

const LEFT = 58, HEIGHT = 110;

function figure(caption, width, ...shapes) {
  return el("figure", {}, el("figcaption", {}, caption),
    shape("svg", { width, height: HEIGHT + 26, role: "img", "aria-label": caption },
      shape("g", { transform: "translate(0 8)" }, ...shapes)));
}
const label = (x, y, anchor, text) => shape("text", { x, y, "text-anchor": anchor }, text);

function timeline(caption, values, format, width, warmups = 0) {
  const low = Math.min(...values), high = Math.max(...values);
  const x = (index) => LEFT + (index + 0.5) * (width - LEFT) / values.length;
  const y = (value) => HEIGHT * (high > low ? (high - value) / (high - low) : 0.5);
  return figure(caption, width,
    shape("rect", { class: "band", x: LEFT, width: x(warmups - 0.5) - LEFT, height: HEIGHT }),
    shape("path", { class: "axis", fill: "none", d: `M${LEFT} 0V${HEIGHT}H${width}` }),
    label(LEFT - 5, y(high) + 4, "end", format(high)),
    high > low && label(LEFT - 5, HEIGHT + 4, "end", format(low)),
    warmups && label(LEFT, HEIGHT + 15, "start", "warm-up"),
    values.map((value, index) => shape("circle",
      { class: index < warmups ? "warmup" : "sample", cx: x(index), cy: y(value), r: 2 })));
}

function histogram(values) {
  const width = 240, counts = new Array(24).fill(0), step = width / counts.length;
  const low = Math.min(...values), high = Math.max(...values);
  for (const value of values) counts[Math.round((counts.length - 1) * (value - low) / (high - low || 1))]++;
  const unit = HEIGHT / Math.max(...counts);
  return figure("distribution", width,
    counts.map((count, bin) => shape("rect",
      { class: "sample", x: bin * step, width: step - 1, y: HEIGHT - count * unit, height: count * unit })),
    shape("path", { class: "axis", d: `M0 ${HEIGHT}H${width}` }),
    label(0, HEIGHT + 15, "start", duration(low)), label(width, HEIGHT + 15, "end", duration(high)));
}

const TELEMETRY = [
  ["sm_clock_mhz", "clock", (v) => `${v} MHz`],
  ["memory_clock_mhz", "memory clock", (v) => `${v} MHz`],
  ["power_w", "power", (v) => `${Math.round(v)} W`],
  ["temperature_c", "temperature", (v) => `${v} °C`],
  ["load_percent", "load", (v) => `${v}%`],
  ["memory_bytes", "memory", (v) => `${(v / 1e9).toFixed(2)} GB`],
];

function telemetryCharts(states) {
  return TELEMETRY.map(([field, caption, format]) => {
    const values = states.map((state) => state[field]).filter((value) => value != null);
    return values.length && timeline(caption, values, format, 170);
  });
}

function layerChart(layers) {
  const longest = Math.max(...layers.map(([, seconds]) => seconds)) || 1;
  const bar = (seconds) => shape("svg", { width: 200, height: 10 },
    shape("rect", { class: "sample", width: 200 * seconds / longest, height: 10 }));
  return el("figure", {}, el("figcaption", {}, "layers, from a profiling pass"),
    el("table", { class: "layers" }, layers.map(([name, seconds]) => el("tr", {},
      el("td", {}, name), el("td", {}, duration(seconds)), el("td", {}, bar(seconds))))));
}
