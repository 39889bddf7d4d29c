const byId = (id) => document.getElementById(id);
const { views, trends, commits, leftOut } = JSON.parse(byId("data").textContent);
const PAGE = views.length ? 200 : 24; // drawing a page at a time keeps thousands of results quick
// All that a reader has chosen. It is kept in the address, so that Back and a link restore it.
const START = { baseline: 0, verdict: "", filter: "", sort: -1, descending: false, shown: PAGE, open: [] };
let state, view;

const naturally = new Intl.Collator("en", { numeric: true }).compare;
const hasMachines = () => views.length > 1;
const causeList = (causes) => causes.length && el("pre", {}, causes.join("\n"));
const isOpen = (name) => state.open.includes(name);

function remember(changes, isAStep = false) {
  Object.assign(state, changes);
  history[isAStep ? "pushState" : "replaceState"](null, "", `#${encodeURIComponent(JSON.stringify(state))}`);
}
const opened = (name, open) => ({ open: [...state.open.filter((other) => other !== name), ...(open ? [name] : [])] });

function matchesFilter(...texts) {
  const text = texts.join(" ").toLowerCase();
  return state.filter.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function detailsOf(cell, column) {
  const { processes, comparisons, requests, ranks, profile, calls, telemetry = [], facts = [] } = cell.evidence;
  const names = processes?.tookTurns ? ["new code", "old code"] : [column.name, view.baseline];
  return el("div", {},
    hasMachines() && el("h3", {}, column.name), paragraphs([...cell.why.slice(1), ...cell.said]), causeList(cell.causes),
    el("div", { class: "charts" },
      processes && processChart(processes, names),
      comparisons && plainTable(comparisons, (row) => ({ regressed: "bad", inconclusive: "doubt" })[row.at(-1)] ?? ""),
      requests && lineChart({ ...requests, names }),
      ranks?.length && barChart("each rank's own part of a call", { parts: ranks.map((seconds, rank) => [`rank ${rank}`, null, seconds]) }),
      profile && barChart(profile.parts[0][1] == null ? "profile: where the time goes" : `profile: ${names[1]} (grey) and ${names[0]} (blue)`, profile),
      calls?.length && callChart(calls, cell.value),
      telemetryCharts(telemetry)),
    el("dl", {}, facts.map(([name, text]) => el("div", {}, el("dt", {}, name), el("dd", {}, text)))));
}

function detailsRow(row, span) {
  const notes = row.baseline?.said ?? [];
  return el("tr", { class: "details" }, el("td", { colspan: span }, el("p", { class: "dim" }, row.id),
    notes.length && el("div", {}, el("h3", {}, view.baseline), paragraphs(notes)),
    row.cells.map((cell, index) => cell && detailsOf(cell, view.columns[index]))));
}

function timeCell(figure, isFastest, source) {
  const backend = view.hasBackends && el("span", { class: "wide" }, `${figure?.backend ?? ""} `);
  return el("td", { class: isFastest ? "time fastest" : "time", "data-source": source },
    figure?.now ? [el("small", {}, backend, `${figure.of || ""} `), figure.now] : "-");
}

function resultCells(cell, isFastest, source) {
  const tone = cell?.tone ?? "plain";
  return [
    timeCell(cell, isFastest, source),
    el("td", { class: tone }, cell?.delta, cell?.interval && el("small", { class: "wide" }, ` (${cell.interval})`),
      cell?.start && el("small", {}, ` ${cell.start}`)),
    el("td", { class: `bar ${tone}` }, cell?.ratio && deltaBar(cell)),
    el("td", { class: `left ${tone}` }, cell?.verdict ?? "not run"),
  ];
}

function resultRows(row) {
  const at = view.rows.indexOf(row), button = el("button", { id: `row${at}`, "aria-expanded": isOpen(at) }, row.name);
  const why = row.cells.flatMap((cell, index) => cell?.why.slice(0, 1).map((text) => named(view.columns[index], text)) ?? []);
  const line = el("tr", { class: "result" }, el("td", {}, button, paragraphs(why, "why")),
    timeCell(row.baseline, row.fastest === -1, view.baseline),
    row.cells.map((cell, index) => resultCells(cell, row.fastest === index, view.columns[index].name)));
  button.onclick = () => change(opened(at, !isOpen(at)), button.id, !isOpen(at));
  return isOpen(at) ? [line, detailsRow(row, line.children.length)] : [line];
}

// Each column's heading, what it sorts by, and its class.
const headings = () => [["test", (row) => row.name], [view.baseline, (row) => row.baseline?.value],
  ...view.columns.flatMap((column, at) => [[column.name, (row) => row.cells[at]?.value],
    ["delta", (row) => row.cells[at]?.ratio], ["", null, "bar"], ["verdict", (row) => row.cells[at]?.severity, "left"]])];

function selectedRows() {
  const rows = view.rows.filter((row) =>
    matchesFilter(row.name, row.id, ...row.cells.map((cell) => (view.hasBackends && cell?.backend) || "")) &&
    (!state.verdict || row.cells.some((cell) => cell?.outcome === state.verdict)));
  const by = headings()[state.sort]?.[1];
  return !by ? rows : rows.sort((first, second) => {
    const a = by(first), b = by(second);
    if (a == null || b == null) return (a == null) - (b == null);
    return (typeof a === "string" ? naturally(a, b) : a - b) * (state.descending ? -1 : 1);
  });
}

function heading([text, by, kind = ""], at) {
  const button = by && el("button", { id: `sort${at}` }, text), cell = el("th", { class: kind }, button);
  if (state.sort === at) cell.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
  if (by) button.onclick = () => change({ sort: at, descending: state.sort === at && !state.descending }, button.id);
  return cell;
}

// Where its columns do not fit, a table gives each row several lines.
function fitTables() {
  for (const tables of [[byId("results")], [...document.querySelectorAll("table:not(#results)")]]) {
    for (const table of tables) table.classList.remove("stacked");
    const edge = document.documentElement.clientWidth - 8;
    for (const table of tables.filter((one) => one.getBoundingClientRect().right > edge)) table.classList.add("stacked");
  }
  // Or an element that gets the focus could lie under the sticky heading.
  document.documentElement.style.scrollPaddingTop = `${byId("results").tHead.offsetHeight + 8}px`;
}

function showEvidence([id, backend]) {
  const at = view.rows.findIndex((row) => row.id === id && row.cells.some((cell) => cell?.backend === backend));
  change({ ...START, baseline: state.baseline, shown: Math.max(PAGE, at + 1), ...opened(at, true) }, `row${at}`, true);
  byId(`row${at}`).scrollIntoView();
}
