
const byId = (id) => document.getElementById(id);
const { views, details } = JSON.parse(byId("data").textContent);
const PAGE = 200; // rows are drawn a page at a time, which keeps thousands of results quick
const state = { view: views[0], sort: null, descending: false, shown: PAGE };

const tone = (cell) => (cell.fails ? "fails" : cell.verdict);
const named = (column, text) => (state.view.columns.length > 1 ? `${column.name}: ${text}` : text);

function plainTable([headings, ...rows], classOf = () => "") {
  return el("div", { class: "scroll" }, el("table", {},
    el("tr", {}, headings.map((text) => el("th", {}, text))),
    rows.map((row) => el("tr", { class: classOf(row) }, row.map((text) => el("td", {}, text))))));
}

function detailsOf(cell, column) {
  const { facts, warmup = [], samples = [], telemetry = [], layers } = details[cell.details];
  return el("div", {},
    state.view.columns.length > 1 && el("h3", {}, column.name),
    cell.said.map((text) => el("p", { class: cell.fails ? "fails" : "" }, text)),
    el("dl", {}, facts.map(([name, text]) => el("div", {}, el("dt", {}, name), el("dd", {}, text)))),
    el("div", { class: "charts" },
      samples.length && [
        timeline("samples over time", [...warmup, ...samples], duration, 460, warmup.length),
        histogram(samples),
      ],
      telemetryCharts(telemetry),
      layers.length && layerChart(layers)));
}

function toggleDetails(button, line, row) {
  const open = button.getAttribute("aria-expanded") === "true";
  button.setAttribute("aria-expanded", !open);
  if (open) return line.nextSibling.remove();
  line.after(el("tr", { class: "details" }, el("td", { colspan: line.children.length },
    el("p", { class: "dim" }, row.id),
    row.cells.map((cell, index) => cell && detailsOf(cell, state.view.columns[index])))));
}

const time = (figure) => el("td", {}, figure ? [el("small", {}, `${figure.of} `), figure.time] : "-");

function resultCells(cell) {
  if (!cell) return [time(null), el("td", {}), el("td", {}), el("td", {})];
  return [
    time(cell),
    el("td", { class: tone(cell) }, cell.delta, cell.interval && el("small", {}, ` (${cell.interval})`)),
    el("td", { class: tone(cell) }, cell.ratio && deltaBar(cell)),
    el("td", { class: `left ${tone(cell)}`, title: cell.said.join("\n") },
      cell.verdict, cell.allowed && " (allowed)", cell.said.length && el("small", {}, " + note")),
  ];
}

function resultRow(row) {
  const button = el("button", { "aria-expanded": false }, row.name);
  const line = el("tr", {}, el("td", {}, button), time(row.baseline), row.cells.flatMap(resultCells));
  button.onclick = () => toggleDetails(button, line, row);
  return line;
}

function selectedRows() {
  const words = byId("filter").value.toLowerCase().split(/\s+/), verdict = byId("verdict").value;
  const rows = state.view.rows.filter((row) =>
    words.every((word) => row.id.toLowerCase().includes(word)) &&
    (!verdict || row.cells.some((cell) => cell?.verdict === verdict)));
  if (!state.sort) return rows;
  return rows.sort((first, second) => {
    const a = state.sort(first), b = state.sort(second);
    if (a == null || b == null) return (a == null) - (b == null);
    return ((a > b) - (a < b)) * (state.descending ? -1 : 1);
  });
}

function drawRows(shown = PAGE) {
  const rows = selectedRows();
  state.shown = shown;
  byId("results").tBodies[0].replaceChildren(...rows.slice(0, shown).map(resultRow));
  byId("more").hidden = rows.length <= shown;
  byId("count").textContent = `${rows.length} of ${state.view.rows.length} results`;
}

function heading(text, sort, attributes = {}) {
  const button = el("button", {}, text), cell = el("th", attributes, button);
  button.onclick = () => {
    state.descending = state.sort === sort && !state.descending;
    state.sort = sort;
    for (const other of cell.parentNode.children) other.removeAttribute("aria-sort");
    cell.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
    drawRows();
  };
  return cell;
}

function drawView() {
  const view = (state.view = views[byId("baseline").selectedIndex]);
  state.sort = null;
  byId("summary").replaceChildren(...view.columns.flatMap((column) => [
    el("p", { class: `headline ${column.fails ? "fails" : ""}` },
      named(column, `${column.fails ? "Failed. " : ""}${column.conclusion}`)),
    ...column.problems.map((text) => el("p", { class: "fails" }, text)),
    ...column.notes.map((text) => el("p", { class: "dim" }, text)),
  ]));
  const verdicts = new Set(view.rows.flatMap((row) => row.cells.map((cell) => cell?.verdict ?? [])).flat());
  byId("verdict").replaceChildren(
    el("option", { value: "" }, "all"), ...[...verdicts].map((name) => el("option", {}, name)));
  byId("results").tHead.replaceChildren(el("tr", {},
    heading("test", (row) => row.name),
    heading(view.baseline, (row) => row.baseline?.s),
    view.columns.flatMap((column, index) => [
      heading(column.name, (row) => row.cells[index]?.s),
      heading("delta", (row) => row.cells[index]?.ratio),
      el("th", {}),
      heading("verdict", (row) => row.cells[index]?.verdict, { class: "left" }),
    ])));
  drawRows();

  const groups = view.columns.flatMap((column) => column.groups.map(({ title, rows }) =>
    el("details", rows.length <= 30 ? { open: "" } : {},
      el("summary", {}, named(column, title)), plainTable(rows))));
  byId("variants").replaceChildren(...(groups.length ? [el("h2", {}, "Variants"), ...groups] : []));
  byId("machines").replaceChildren(el("h2", {}, "Environment"),
    plainTable(view.machines, ([name]) => (view.differing.includes(name) ? "differs" : "")));
}

byId("baseline").append(...views.map((view) => el("option", {}, view.baseline)));
byId("baseline").disabled = views.length < 2;
byId("baseline").onchange = drawView;
byId("filter").oninput = byId("verdict").onchange = () => drawRows();
byId("more").onclick = () => drawRows(state.shown + 5 * PAGE);
drawView();
