const FIRST_FAILURES = 5, FIRST_TRENDS = 24;
const named = (column, text) => (state.view.columns.length > 1 ? `${column.name}: ${text}` : text);

function plainTable([headings, ...rows], classOf = () => "") {
  return el("div", { class: "scroll" }, el("table", {},
    el("tr", {}, headings.map((text) => el("th", {}, text))),
    rows.map((row) => el("tr", { class: classOf(row) }, row.map((text) => el("td", {}, text))))));
}

function section(id, title, children) {
  byId(id).replaceChildren(...(children.length ? [el("h2", {}, title), ...children] : []));
}

// A command follows a colon, and one click selects it.
function adviceLine(text) {
  const [, words, command] = text.match(/^(.*?: )((?:pytest|gpuperf|'?--).*)$/) ?? [, text];
  return el("p", {}, words, command && el("code", {}, command));
}

function failureCard(failure) {
  const { name, kind, findings, causes, advice } = failure;
  const link = el("a", { href: "#results" }, "Show the evidence");
  link.onclick = (event) => (event.preventDefault(), showEvidence(failure));
  return el("article", {},
    el("h3", {}, el("span", { class: "kind" }, kind), " ", name),
    findings.map((text) => el("p", {}, text)), causeList(causes), advice.map(adviceLine), el("p", {}, link));
}

function summaryOf(column) {
  const cards = column.failures.slice(0, FIRST_FAILURES).map(failureCard);
  const rest = column.failures.slice(FIRST_FAILURES);
  const folded = el("details", {}, el("summary", {}, `${rest.length} more failures`));
  folded.addEventListener("toggle", () => folded.append(...rest.map(failureCard)), { once: true });
  return el("div", {},
    el("p", { class: `headline ${column.fails ? "fails" : ""}` },
      named(column, `${column.fails ? "Failed. " : ""}${column.conclusion}`)),
    column.problems.map((text) => el("p", { class: "fails" }, named(column, text))),
    cards, rest.length && folded,
    column.notes.map((text) => el("p", { class: "dim" }, named(column, text))));
}

function scalingCharts(chart) {
  const measures = new Set(chart.lines.flatMap((one) => one.points.flatMap(([, figures]) => Object.keys(figures))));
  return [...measures].sort((a, b) => (b === "latency") - (a === "latency"))
    .map((measure) => scalingChart(chart, measure));
}

function drawView() {
  const view = (state.view = views[byId("baseline").selectedIndex]);
  byId("summary").replaceChildren(...view.columns.map(summaryOf),
    ...view.baselineNotes.map((text) => el("p", { class: "dim" }, `${view.baseline}: ${text}`)));
  const chosen = byId("verdict").value;
  const verdicts = new Set(view.rows.flatMap((row) => row.cells.flatMap((cell) => cell?.verdict ?? [])));
  byId("verdict").replaceChildren(
    el("option", { value: "" }, "all"), ...[...verdicts].map((name) => el("option", {}, name)));
  byId("verdict").value = verdicts.has(chosen) ? chosen : "";
  byId("fastest").hidden = !view.rows.some((row) => row.fastest != null);
  drawHeadings();
  drawRows();
  const charts = view.scaling.flatMap(scalingCharts);
  section("scaling", "Scaling", charts.length ? [el("div", { class: "charts" }, charts)] : []);
  section("variants", "Variants", view.columns.flatMap((column) => column.groups.map(({ title, rows }) =>
    el("details", rows.length <= 30 ? { open: "" } : {},
      el("summary", {}, named(column, title)), plainTable(rows)))));
  section("machines", "Environment",
    [plainTable(view.machines, ([name]) => (view.differing.includes(name) ? "differs" : ""))]);
}

function drawTrends(shown = FIRST_TRENDS) {
  const selected = trends.filter((trend) => matchesFilter(trend.name, trend.hardware));
  const moved = trends.filter((trend) => trend.said.length).length;
  const more = el("button", { class: "more" }, "Show more");
  more.onclick = () => drawTrends(shown + FIRST_TRENDS);
  byId("summary").replaceChildren(el("p", { class: "headline" },
    `History: ${moved} of ${trends.length} trends have a step or creep`), ...leftOut.map((text) => el("p", { class: "dim" }, text)));
  byId("count").textContent = `${selected.length} of ${trends.length} trends`;
  byId("history").replaceChildren(
    el("div", { class: "charts" }, selected.slice(0, shown).map((trend) => trendChart(trend, commits))),
    ...(selected.length > shown ? [more] : []));
}

if (views.length) {
  byId("baseline").append(...views.map((view) => el("option", {}, view.baseline)));
  byId("baseline").disabled = views.length < 2;
  byId("baseline").onchange = drawView;
  byId("filter").oninput = byId("verdict").onchange = () => drawRows();
  onresize = fitTable;
  byId("more").onclick = () => drawRows(state.shown + 5 * PAGE);
} else {
  for (const node of document.querySelectorAll(".of-results")) node.hidden = true;
  byId("filter").oninput = () => drawTrends();
}
// The controls have autocomplete off, or Back would refill them after this has drawn the page.
(views.length ? drawView : drawTrends)();
