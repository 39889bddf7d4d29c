// On a log scale, so that twice as fast is as far from the middle as twice as slow.
function deltaBar({ ratio, reach: allowed, limit }) {
  const half = 60;
  const at = (factor) => half + half * Math.tanh(2 * Math.log(factor));
  const reach = at(1 + (allowed ?? 0)) - half;
  return shape("svg", { width: 2 * half, height: 16, role: "img" },
    shape("title", {}, limit ? `limit ${limit}` : "no limit"),
    shape("rect", { class: "band", x: half - reach, width: 2 * reach, height: 16 }),
    shape("rect", { class: "mark", x: Math.min(half, at(ratio)), y: 4, height: 8,
      width: Math.abs(at(ratio) - half) }),
    line(half, 0, half, 16, "axis"));
}

// Both sides' processes, the two figures that were judged, the interval and the limit.
function processChart({ figure: what, unit, sides, interval, limit, limitText }, names) {
  const format = amount(unit), width = widthUpTo(500), bottom = 18 + 52 * sides.length;
  const judged = [...sides.map(([, value]) => value), limit, ...(interval ?? [])].filter((value) => value != null);
  const usual = sides.flatMap(([values]) => values).filter((value) => Math.abs(value) <= 2 * Math.max(...judged.map(Math.abs)));
  const x = scale([...judged, ...usual], 28, width - 28, { ticks: width / 110, logarithmic: spansFar(judged) });
  const side = ([values, value], at, _, y = bottom - 16 - 52 * at) => [
    label(0, y - 24, "start", names[at], "ink"), line(0, y, width, y, "grid"),
    values.map((each, index) => dot(x(each), y - 4 + 4 * (index % 3), 4,
      (at ? "old" : "new") + (x.holds(each) ? "" : " beyond"), `${names[at]} ${format(each)}`)),
    line(x(value), y - 9, x(value), y + 9, "judged"), label(x(value), y - 12, "middle", format(value), "ink"),
  ];
  const caption = `${onItsScale(what, x)}: a dot for each process, and a bar at the figure that was judged` +
    (interval ? ". The band is its interval." : ".");
  return figure(caption, width, bottom + 20,
    x.ticks.map((tick) => [line(x(tick), TOP, x(tick), bottom, "grid"),
      label(x(tick), bottom + 14, "middle", format(tick), "tick")]),
    interval && shape("rect", { class: "interval", x: x(interval[0]), y: bottom - 25, height: 18,
      width: Math.max(x(interval[1]) - x(interval[0]), 2) }),
    limit != null && [line(x(limit), TOP - 2, x(limit), bottom, "limit"), label(x(limit), TOP - 6, "middle", limitText, "limit")],
    sides.map(side));
}

// Each further nine takes as much room as the last, so that the tail can be read.
function requestChart({ what, shares, old, new: now }, [newName, oldName]) {
  const width = widthUpTo(500), height = 170, times = [...old, ...now];
  const nines = shares.map((share) => -Math.log10(1 - share));
  const x = scale(nines, LEFT, width - 12), logarithmic = spansFar(times);
  const y = scale(logarithmic ? times : [0, ...times], height, 6, { logarithmic });
  const name = (share) => `p${Number((100 * share).toFixed(1))}`;
  const side = (values, tone, source) => values.length && shape("g", { class: `requests ${tone}` },
    shape("polyline", { points: values.map((value, at) => [x(nines[at]), y(value)]) }),
    values.map((value, at) => dot(x(nines[at]), y(value), 3, tone, `${source} ${name(shares[at])}: ${duration(value)}`)));
  const caption = `${onItsScale(what, y)} by percentile${old.length ? `: ${oldName} (grey) and ${newName} (blue)` : ""}`;
  return figure(caption, width, height + 20, valueAxis(y, duration, width),
    [0.5, 0.9, 0.99, 0.999].map((share, _, __, at = x(nines[shares.indexOf(share)])) =>
      [line(at, 6, at, height, "grid"), label(at, height + 14, "middle", name(share), "tick")]),
    side(old, "old", oldName), side(now, "new", newName));
}

// A line for each part of a profile, or for each rank.
function barChart(caption, parts, note) {
  const longest = Math.max(...parts.flatMap(([, old, now]) => [old, now])) || 1;
  const bar = (seconds, y, tone) => shape("rect", { class: tone, y, width: 120 * seconds / longest, height: 6 });
  return el("figure", {}, el("figcaption", {}, caption),
    el("div", { class: "parts" }, parts.map(([name, old, now, text]) => [el("span", {}, name),
      shape("svg", { width: 120, height: 14 }, old != null && bar(old, 0, "old"), bar(now, old == null ? 4 : 7, "new")),
      el("span", {}, old == null ? duration(now) : `${now > old ? "+" : ""}${duration(now - old)}`),
      el("span", { class: "dim" }, text)])),
    note && el("p", { class: "dim" }, note));
}

// `inView` are the values that the scale must hold.
function timeline(caption, values, format, width, { warmups = 0, inView = values, rule } = {}) {
  const height = 110, y = scale(inView, height, 6, { ticks: 3 });
  const x = (index) => LEFT + (index + 0.5) * (width - LEFT) / values.length;
  return figure(caption, width, height + 20,
    warmups && [shape("rect", { class: "band", x: LEFT, width: x(warmups - 0.5) - LEFT, height }),
      label(LEFT, height + 14, "start", "warm-up")],
    valueAxis(y, format, width),
    rule && [line(LEFT, y(rule), width, y(rule), "judged"), label(width, y(rule) - 4, "end", "judged", "ink")],
    values.map((value, index) => dot(x(index), y(value), 2,
      (index < warmups ? "warmup" : "new") + (y.holds(value) ? "" : " beyond"), format(value))));
}

function sampleChart({ warmup, samples }, judgedS) {
  const inView = [quantile(samples, 0), quantile(samples, 0.9), judgedS].filter(Boolean);
  return timeline("calls in the first process; hollow ones are off the scale", [...warmup, ...samples],
    duration, widthUpTo(460), { warmups: warmup.length, inView, rule: judgedS });
}

const TELEMETRY = [
  ["sm_clock_mhz", "clock", (v) => `${Math.round(v)} MHz`],
  ["memory_clock_mhz", "memory clock", (v) => `${Math.round(v)} MHz`],
  ["power_w", "power", (v) => `${number(v)} W`],
  ["temperature_c", "temperature", (v) => `${number(v)} °C`],
  ["load_percent", "load", (v) => `${number(v)}%`],
  ["memory_bytes", "memory", (v) => `${number(v / 1e9)} GB`],
];

function telemetryCharts(states) {
  return TELEMETRY.map(([field, caption, format]) => {
    const values = states.map((state) => state[field]).filter((value) => value != null);
    return values.length && timeline(caption, values, format, 170);
  });
}

function scalingChart({ name, parameter, lines }, measure) {
  const width = widthUpTo(420), height = 190;
  const drawn = lines.map((one) => one.points.filter(([, figures]) => figures[measure])
    .map(([at, figures]) => [at, figures[measure]]));
  const xs = [...new Set(drawn.flat().map(([at]) => at))].sort((a, b) => a - b);
  const ys = drawn.flat().map(([, value]) => value);
  const x = scale(xs, LEFT, width - 12, { logarithmic: spansFar(xs) });
  const y = spansFar(ys) ? scale(ys, height, 6, { logarithmic: true }) : scale([0, ...ys], height, 6);
  const format = measure === "latency" ? duration : number;
  const ticks = xs.every((at, index) => !index || x(at) - x(xs[index - 1]) > 44) ? xs : x.ticks;
  const chart = figure(`${name}: ${onItsScale(measure === "latency" ? "median latency" : measure, y)}`, width, height + 34,
    valueAxis(y, format, width),
    ticks.map((tick) => label(x(tick), height + 14, "middle", tick.toLocaleString("en"))),
    label((LEFT + width) / 2, height + 30, "middle", onItsScale(parameter, x), "ink"),
    drawn.map((points, index) => shape("g", { class: `series${index % 6}` },
      shape("polyline", { class: index < 6 ? "" : "dashed", points: points.map(([at, value]) => [x(at), y(value)]) }),
      points.map(([at, value]) => dot(x(at), y(value), 3, "mark", `${lines[index].name} ${at}: ${format(value)}`)))));
  if (lines.length > 1) chart.append(el("p", { class: "legend" }, lines.map((one, index) =>
    drawn[index].length && el("span", { class: `series${index % 6}` }, `${index < 6 ? "●" : "◌"} ${one.name}`))));
  return chart;
}

function trendChart({ name, hardware, points, values, unit, steps, marks, said }, commits) {
  const format = amount(unit);
  const width = widthUpTo(580), height = 130, last = values.length - 1;
  const floor = marks.length ? height - 16 : height; // the marks' labels lie below it
  // A lone spike must not flatten the rest.
  const steady = values.map((_, at) => quantile(values.slice(Math.max(at - 1, 0), at + 2), 0.5));
  const y = scale([...steady, Math.min(...values), 1.1 * Math.min(...steady)], floor, TOP, { ticks: 3 });
  const x = (index) => LEFT + (index + 0.5) * (width - LEFT) / values.length;
  const chart = figure([el("b", {}, name), ` on ${hardware}`], width, height + 20,
    valueAxis(y, format, width),
    marks.map(([at, text]) => [line(x(at - 0.5), TOP, x(at - 0.5), height, "change", shape("title", {}, text)),
      label(x(at - 0.5) + 3, height - 3, "start", text.split(" ")[0], "change")]),
    steps.map(([at, text]) => [line(x(at - 0.5), TOP - 2, x(at - 0.5), height, "limit"),
      label(x(at - 0.5), TOP - 6, "middle", text, "limit")]),
    values.map((value, index) => dot(x(index), y(value), values.length > 100 ? 1.6 : 2.6,
      y.holds(value) ? "new" : "new beyond", `${commits[points[index]].join(" ").trim()}: ${format(value)}`)),
    label(LEFT, height + 14, "start", commits[points[0]][0]),
    last && label(width, height + 14, "end", commits[points[last]][0]));
  chart.append(...said.map(adviceLine));
  return chart;
}
