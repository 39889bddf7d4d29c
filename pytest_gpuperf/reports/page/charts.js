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
  const format = (value) => amount(value, unit), width = widthUpTo(500), bottom = 18 + 52 * sides.length;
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

// Each line has one of `names`, and its points are [place, the place's name, value].
function lineChart({ caption, axis, unit, lines, names }) {
  const width = widthUpTo(460), height = 180, points = lines.flat().sort(([a], [b]) => a - b);
  const xs = points.map(([at]) => at), ys = points.map(([, , value]) => value);
  const x = scale(xs, LEFT, width - 12, { logarithmic: spansFar(xs) });
  const y = scale(spansFar(ys) ? ys : [0, ...ys], height, 6, { logarithmic: spansFar(ys) });
  const ticks = [];
  for (const [at, name] of points) {
    if (!ticks.length || x(at) - ticks.at(-1)[0] > 7 * name.length + 8) ticks.push([x(at), name]);
  }
  const chart = figure(onItsScale(caption, y), width, height + 34, valueAxis(y, unit, width),
    ticks.map(([at, name]) => label(at, height + 14, "middle", name)),
    label((LEFT + width) / 2, height + 30, "middle", onItsScale(axis, x), "ink"),
    lines.map((own, index) => shape("g", { class: `series${index % 6}` },
      shape("polyline", { class: index < 6 ? "" : "dashed", points: own.map(([at, , value]) => [x(at), y(value)]) }),
      own.map(([at, name, value]) => dot(x(at), y(value), 3, "mark", `${names[index]} ${name}: ${amount(value, unit)}`)))));
  if (lines.length > 1) chart.append(el("p", { class: "legend" }, lines.map((own, index) =>
    own.length && el("span", { class: `series${index % 6}` }, `${index < 6 ? "●" : "◌"} ${names[index]}`))));
  return chart;
}

// A line for each part of a profile, or for each rank.
function barChart(caption, { parts, note }) {
  const longest = Math.max(...parts.flatMap(([, old, now]) => [old, now])) || 1;
  const bar = (seconds, y, tone) => shape("rect", { class: tone, y, width: 120 * seconds / longest, height: 6 });
  return el("figure", {}, el("figcaption", {}, caption),
    el("div", { class: "parts" }, parts.map(([name, old, now, text]) => [el("span", {}, name),
      shape("svg", { width: 120, height: 14 }, old != null && bar(old, 0, "old"), bar(now, old == null ? 4 : 7, "new")),
      el("span", {}, old == null ? amount(now, "s") : `${now > old ? "+" : ""}${amount(now - old, "s")}`),
      el("span", { class: "dim" }, text)])),
    note && el("p", { class: "dim" }, note));
}

// Values in order. The scale holds those `inView`, and `behind` draws what lies behind them.
function timeline(caption, values, unit, width, { inView = values, names = [], tones = [], behind } = {}) {
  const height = 130, y = scale(inView, height - 16, TOP, { ticks: 3 });
  const x = (index) => LEFT + (index + 0.5) * (width - LEFT) / values.length;
  return figure(caption, width, height + 20, behind?.(x, y, width, height), valueAxis(y, unit, width),
    values.map((value, index) => dot(x(index), y(value), values.length > 100 ? 1.6 : 2.4,
      (tones[index] ?? "new") + (y.holds(value) ? "" : " beyond"), (names[index] ?? "") + amount(value, unit))));
}

function callChart([warmup, samples, isOfTheirClock], value) {
  const judgedS = isOfTheirClock && value;
  return timeline("calls in the first process; hollow ones are off the scale", [...warmup, ...samples], "s", widthUpTo(460), {
    inView: [quantile(samples, 0), quantile(samples, 0.9), judgedS].filter(Boolean),
    tones: warmup.map(() => "warmup"),
    behind: (x, y, width, height) => [
      warmup.length && [shape("rect", { class: "band", x: LEFT, width: x(warmup.length - 0.5) - LEFT, height }),
        label(LEFT, height + 14, "start", "warm-up")],
      judgedS && [line(LEFT, y(judgedS), width, y(judgedS), "judged"), label(width, y(judgedS) - 4, "end", "judged", "ink")]],
  });
}

const TELEMETRY = [["sm_clock_mhz", "clock", "MHz"], ["memory_clock_mhz", "memory clock", "MHz"], ["power_w", "power", "W"],
  ["temperature_c", "temperature", "°C"], ["load_percent", "load", "%"], ["memory_bytes", "memory", "B"]];

const telemetryCharts = (states) => TELEMETRY.map(([field, caption, unit]) => {
  const values = states.map((state) => state[field]).filter((value) => value != null);
  return values.length && timeline(caption, values, unit, 170);
});

function trendChart({ name, hardware, points, values, unit, steps, marks, said }) {
  // A lone spike must not flatten the rest.
  const steady = values.map((_, at) => quantile(values.slice(Math.max(at - 1, 0), at + 2), 0.5));
  const chart = timeline([el("b", {}, name), ` on ${hardware}`], values, unit, widthUpTo(580), {
    inView: [...steady, Math.min(...values), 1.1 * Math.min(...steady)],
    names: points.map((point) => `${commits[point].join(" ").trim()}: `),
    behind: (x, _, width, height) => [
      marks.map(([at, text]) => [line(x(at - 0.5), TOP, x(at - 0.5), height, "change", shape("title", {}, text)),
        label(x(at - 0.5) + 3, height - 3, "start", text.split(" ")[0], "change")]),
      steps.map(([at, text]) => [line(x(at - 0.5), TOP - 2, x(at - 0.5), height, "limit"),
        label(x(at - 0.5), TOP - 6, "middle", text, "limit")]),
      label(LEFT, height + 14, "start", commits[points[0]][0]),
      points.length > 1 && label(width, height + 14, "end", commits[points.at(-1)][0])],
  });
  chart.append(...said.map(adviceLine));
  return chart;
}
