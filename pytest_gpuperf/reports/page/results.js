const byId = (id) => document.getElementById(id);
const { views, measured, trends, commits, leftOut } = JSON.parse(byId("data").textContent);
const PAGE = 200; // rows are drawn a page at a time, which keeps thousands of results quick
const state = { view: views[0], sort: null, descending: false, shown: PAGE, open: new Set() };

const naturally = new Intl.Collator("en", { numeric: true }).compare;
const tone = (cell) => (cell.fails ? "fails" : cell.verdict);
const hasMachines = () => state.view.rows.some((row) => row.baseline?.backend) || state.view.columns.length > 1;
const causeList = (causes) => causes.length && el("pre", {}, causes.join("\n"));

function matchesFilter(...texts) {
  const text = texts.join(" ").toLowerCase();
  return byId("filter").value.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function detailsOf(cell, column) {
  const first = measured[cell.measured];
  const isOnOneClock = cell.processes.figure.includes(first.clock);
  return el("div", {},
    hasMachines() && el("h3", {}, column.name),
    cell.said.map((text) => el("p", { class: cell.fails ? "fails" : "" }, text)),
    processChart(cell), cell.requests && requestChart(cell.requests), causeList(cell.causes), cell.parts.length && profileChart(cell),
    el("dl", {}, first.facts.map(([name, text]) => el("div", {}, el("dt", {}, name), el("dd", {}, text)))),
    el("div", { class: "charts" },
      first.samples?.length && sampleChart(first, isOnOneClock && cell.s),
      telemetryCharts(first.telemetry ?? [])));
}

function detailsRow(row, span) {
  const notes = row.baseline?.said ?? [];
  return el("tr", { class: "details" }, el("td", { colspan: span },
    el("p", { class: "dim" }, row.id),
    notes.length && el("div", {}, el("h3", {}, state.view.baseline), notes.map((text) => el("p", {}, text))),
    row.cells.map((cell, index) => cell && detailsOf(cell, state.view.columns[index]))));
}

function timeCell(figure, isFastest, source) {
  const about = figure && [hasMachines() && figure.backend, figure.of].filter(Boolean).join(" ");
  return el("td", { class: isFastest ? "time fastest" : "time", "data-source": source },
    figure ? [el("small", {}, `${about} `), figure.time] : "-");
}

function resultCells(cell, isFastest, source) {
  if (!cell) return [timeCell(null, false, source), el("td", {}), el("td", { class: "bar" }), el("td", { class: "left dim" }, "not run")];
  return [
    timeCell(cell, isFastest, source),
    el("td", { class: tone(cell) }, cell.delta,
      cell.interval && el("small", { class: "wide" }, ` (${cell.interval})`),
      cell.start && el("small", {}, ` ${cell.start}`)),
    el("td", { class: `bar ${tone(cell)}` }, cell.ratio && deltaBar(cell)),
    el("td", { class: `left ${tone(cell)}`, title: cell.said.join("\n") },
      cell.verdict, cell.allowed && " (allowed)"),
  ];
}

function resultRows(row) {
  const button = el("button", { "aria-expanded": state.open.has(row.key) }, row.name);
  const line = el("tr", {}, el("td", {}, button), timeCell(row.baseline, row.fastest === -1, state.view.baseline),
    row.cells.map((cell, index) => resultCells(cell, row.fastest === index, state.view.columns[index].name)));
  line.dataset.key = row.key;
  button.onclick = () => {
    if (state.open.delete(row.key)) line.nextSibling.remove();
    else state.open.add(row.key) && line.after(detailsRow(row, line.children.length));
    button.setAttribute("aria-expanded", state.open.has(row.key));
  };
  return state.open.has(row.key) ? [line, detailsRow(row, line.children.length)] : [line];
}

function selectedRows() {
  const verdict = byId("verdict").value;
  const rows = state.view.rows.filter((row) =>
    matchesFilter(row.name, row.id, ...row.cells.map((cell) => (hasMachines() && cell?.backend) || "")) &&
    (!verdict || row.cells.some((cell) => cell?.verdict === verdict)));
  if (!state.sort) return rows;
  return rows.sort((first, second) => {
    const a = state.sort(first), b = state.sort(second);
    if (a == null || b == null) return (a == null) - (b == null);
    return (typeof a === "string" ? naturally(a, b) : a - b) * (state.descending ? -1 : 1);
  });
}

function drawRows(shown = PAGE) {
  const rows = selectedRows();
  state.shown = shown;
  byId("results").tBodies[0].replaceChildren(...rows.slice(0, shown).flatMap(resultRows));
  byId("more").hidden = rows.length <= shown;
  byId("count").textContent = `${rows.length} of ${state.view.rows.length} results`;
  fitTable();
}

// Where the columns do not fit, each source gets a line of its own under the test's name.
function fitTable() {
  const table = byId("results");
  table.classList.remove("stacked");
  table.classList.toggle("stacked", table.offsetWidth > table.parentNode.clientWidth + 1);
  // Or an element that gets the focus could lie under the sticky heading.
  document.documentElement.style.scrollPaddingTop = `${table.tHead.offsetHeight + 8}px`;
}

function showEvidence({ id, backend }) {
  byId("filter").value = byId("verdict").value = "";
  const rows = selectedRows();
  const at = rows.findIndex((row) => row.id === id && row.cells.some((cell) => cell?.backend === backend));
  state.open.add(rows[at].key);
  drawRows(Math.max(state.shown, at + 1));
  const line = [...byId("results").rows].find((row) => row.dataset.key === rows[at].key);
  line.scrollIntoView();
  line.querySelector("button").focus();
}

function heading(text, sort, attributes = {}) {
  const button = el("button", {}, text), cell = el("th", attributes, button);
  button.onclick = () => {
    state.descending = state.sort === sort && !state.descending;
    state.sort = sort;
    for (const other of cell.parentNode.children) other.removeAttribute("aria-sort");
    cell.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
    drawRows(state.shown);
  };
  return cell;
}

function drawHeadings() {
  state.sort = null;
  document.body.classList.toggle("several", state.view.columns.length > 1);
  byId("results").tHead.replaceChildren(el("tr", {},
    heading("test", (row) => row.name),
    heading(state.view.baseline, (row) => row.baseline?.s),
    state.view.columns.map((column, index) => [
      heading(column.name, (row) => row.cells[index]?.s),
      heading("delta", (row) => row.cells[index]?.ratio),
      el("th", { class: "bar" }),
      heading("verdict", (row) => row.cells[index]?.severity, { class: "left" }),
    ])));
}
