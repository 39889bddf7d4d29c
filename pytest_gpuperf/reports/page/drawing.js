"use strict";

// Strings become text nodes, never markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}
const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const label = (x, y, anchor, text, tone = "") =>
  shape("text", { x, y, "text-anchor": anchor, class: tone }, text);
const line = (x1, y1, x2, y2, tone, ...children) =>
  shape("line", { x1, y1, x2, y2, class: tone }, children);
const dot = (cx, cy, r, tone, title) =>
  shape("circle", { cx, cy, r, class: tone }, title && shape("title", {}, title));
const paragraphs = (texts, tone = "") => texts.map((text) => el("p", { class: tone }, text));
// One click selects a command.
const adviceLine = ([words, command]) => el("p", {}, words, command && [": ", el("code", {}, command)]);

function plainTable([headings, ...rows], toneOf = () => "") {
  return el("table", {}, el("thead", {}, el("tr", {}, headings.map((text) => el("th", {}, text)))),
    el("tbody", {}, rows.map((row) => el("tr", { class: toneOf(row) },
      row.map((text, at) => el("td", { "data-source": headings[at] }, text))))));
}

const UNITS = new Map([
  ["s", [["s", 1], ["ms", 1e-3], ["us", 1e-6], ["ns", 1e-9]]],
  ["B", [["GB", 1e9], ["MB", 1e6], ["kB", 1e3], ["B", 1]]],
]);
function amount(value, unit) {
  const sizes = UNITS.get(unit) ?? [[unit, 1]];
  const [name, size] = sizes.find(([, size]) => Math.abs(value) >= size) ?? sizes.at(-1);
  const notation = Math.abs(value / size) < 1e-3 ? "scientific" : "standard";
  const digits = (value / size).toLocaleString("en", { notation, maximumSignificantDigits: UNITS.has(unit) ? 3 : 4 });
  return value ? `${digits} ${name}`.trim() : "0";
}
const quantile = (values, share) =>
  [...values].sort((a, b) => a - b)[Math.floor(share * (values.length - 1))];
const spansFar = (values) => Math.min(...values) > 0 && Math.max(...values) > 20 * Math.min(...values);

// Maps values to pixels, with round ticks. A value beyond the ends is drawn at the end.
function scale(values, from, to, { logarithmic = false, ticks = 4 } = {}) {
  const warp = logarithmic ? Math.log10 : (value) => value;
  let low = warp(Math.min(...values)), high = warp(Math.max(...values));
  const margin = Math.max(0.06 * (high - low), logarithmic ? 0.02 : 0.02 * Math.abs(high)) || 1;
  low = logarithmic || low < 0 ? low - margin : Math.max(low - margin, 0);
  high += margin;
  const share = (value) => (warp(value) - low) / (high - low);
  const at = (value) => from + (to - from) * Math.min(Math.max(share(value), 0), 1);
  const rough = (high - low) / ticks, power = 10 ** Math.floor(Math.log10(rough));
  const step = logarithmic ? Math.ceil(rough) : power * [1, 2, 5, 10].find((n) => n * power >= 0.8 * rough);
  at.ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) at.ticks.push(logarithmic ? 10 ** (n * step) : n * step);
  at.logarithmic = logarithmic;
  at.holds = (value) => share(value) >= 0 && share(value) <= 1;
  return at;
}

// It shrinks with a narrow screen. Its values are listed too, for those who cannot hover.
function figure(caption, width, height, ...shapes) {
  const drawing = shape("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "img" }, shapes);
  const values = [...drawing.querySelectorAll("circle title")].map((title) => title.textContent);
  return el("figure", { style: `width: ${width}px` }, el("figcaption", {}, caption), drawing,
    values.length && el("details", { class: "values" },
      el("summary", {}, "values"), el("p", { class: "dim" }, values.join("; "))));
}
const onItsScale = (name, axis) => (axis.logarithmic ? `${name} (log scale)` : name);

const LEFT = 64, TOP = 16;
const widthUpTo = (most) => Math.max(Math.min(most, document.documentElement.clientWidth - 60), 240);
const valueAxis = (y, unit, width) => y.ticks.map((tick) => [
  line(LEFT, y(tick), width, y(tick), "grid"), label(LEFT - 6, y(tick) + 4, "end", amount(tick, unit))]);
