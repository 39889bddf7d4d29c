const FIRST_FAILURES = 30, FAILURES_IN_FULL = 3, FIRST_REMARKS = 4;
const named = (column, text) => (view.columns.length > 1 ? `${column.name}: ${text}` : text);

function put(id, ...children) {
  byId(id).replaceChildren();
  fill(byId(id), {}, children);
}

// `name` is what the address knows it by: there, it is the other way than it starts.
function fold(name, title, content, startsOpen = false) {
  const node = el("details", isOpen(name) === startsOpen ? {} : { open: "" }, el("summary", {}, title), content);
  node.ontoggle = () => {
    if (!node.isConnected || isOpen(name) !== (node.open === startsOpen)) return; // it was only drawn
    remember(opened(name, !isOpen(name)));
    fitTables();
  };
  return node;
}
const firstOf = (nodes, most, name, noun) => (nodes.length <= most + 1 ? nodes
  : [nodes.slice(0, most), fold(name, `${nodes.length - most} more ${noun}`, nodes.slice(most))]);

function failureCard({ name, kind, brief, findings, advice, worst }, id, startsOpen) {
  const link = el("button", { class: "link" }, "Show the evidence");
  link.onclick = () => showEvidence(worst);
  return el("article", {}, fold(id, [el("span", { class: "kind" }, kind), el("b", {}, name), el("span", { class: "brief" }, brief)],
    [findings.map(([text, causes]) => [el("p", {}, text), causeList(causes)]), advice.map(adviceLine), el("p", {}, link)], startsOpen));
}

function summaryOf(column, at) {
  const { failures } = column, inFull = failures.length * view.columns.length <= FAILURES_IN_FULL;
  const remarks = column.remarks.map(([text, tests], n) => (tests.length > 3
    ? fold(`tests${at}.${n}`, [el("span", { class: "dim" }, `${tests.length} results: `), text], paragraphs([tests.join(", ")], "dim"))
    : el("p", {}, el("span", { class: "dim" }, `${tests.join(", ")}: `), text)));
  return el("div", {},
    el("p", { class: "headline" }, hasMachines() && `${column.name}: `, el("b", { class: column.tone }, `${column.status}. `), column.conclusion),
    paragraphs(column.problems, "bad problem"),
    firstOf(failures.map((failure, n) => failureCard(failure, `failure${at}.${n}`, inFull)), FIRST_FAILURES, `failures${at}`, "failures"),
    el("div", { class: "remarks" }, firstOf(remarks, FIRST_REMARKS, `remarks${at}`, "remarks"), paragraphs(column.notes, "dim")));
}

// All that does not depend on the filter or the order.
function drawView() {
  const verdicts = new Set(view.rows.flatMap((row) => row.cells.flatMap((cell) => cell?.outcome ?? [])));
  const charts = view.scaling.map(lineChart);
  const tables = view.columns.flatMap((column) => column.tables.map(([section, title, rows]) => [section, named(column, title), rows]));
  put("summary", view.columns.map(summaryOf), paragraphs(view.baselineNotes.map((text) => `${view.baseline}: ${text}`), "dim"));
  put("verdict", el("option", { value: "" }, "all"), [...verdicts].map((name) => el("option", {}, name)));
  put("scaling", charts.length && [el("h2", {}, "Scaling"), el("div", { class: "charts" }, charts)]);
  put("tables", [...new Set(tables.map(([section]) => section))].map((name) => [el("h2", {}, name),
    tables.map(([section, title, rows], n) => section === name && fold(`table${n}`, title, plainTable(rows), rows.length <= 30))]));
  put("machines", el("h2", {}, "Environment"), paragraphs(view.setting), plainTable(view.machines, ([, ...values]) => (new Set(values.filter((v) => v !== "-")).size > 1 ? "doubt" : "")));
  byId("fastest").hidden = !view.rows.some((row) => row.fastest != null);
  document.body.classList.toggle("several", view.columns.length > 1);
}

const selected = () => (view ? selectedRows() : trends.filter((trend) => matchesFilter(trend.name, trend.hardware)));

function drawSelection() {
  const found = selected(), shown = found.slice(0, state.shown);
  if (view) {
    byId("results").tHead.replaceChildren(el("tr", {}, headings().map(heading)));
    byId("results").tBodies[0].replaceChildren(...shown.flatMap(resultRows));
  } else put("history", shown.map(trendChart));
  for (const id of ["filter", "verdict"]) byId(id).value = state[id];
  byId("more").hidden = found.length <= state.shown;
  byId("count").textContent = `${found.length} of ${view ? `${view.rows.length} results` : `${trends.length} trends`}`;
  fitTables();
}

// What had the focus is drawn anew, so `focus` names what gets it.
function change(changes, focus, isAStep = false) {
  remember(changes, isAStep);
  drawSelection();
  byId(focus)?.focus();
}

function restore() {
  try {
    state = { ...START, ...JSON.parse(decodeURIComponent(location.hash.slice(1))) };
  } catch {
    state = { ...START }; // there is no hash, or it was cut short
  }
  view = views[state.baseline] ?? views[0];
  byId("baseline").selectedIndex = views.indexOf(view);
  if (view) drawView();
  else put("summary", paragraphs(leftOut, "dim"));
  drawSelection();
}

for (const node of document.querySelectorAll(".of-results")) node.hidden = !views.length;
byId("baseline").append(...views.map(({ baseline }) => el("option", {}, baseline)));
byId("baseline").parentNode.hidden = views.length < 2;
byId("baseline").onchange = ({ target }) => {
  remember({ ...START, filter: state.filter, baseline: target.selectedIndex }, true);
  restore();
};
byId("filter").oninput = byId("verdict").onchange = ({ target }) => change({ [target.id]: target.value, shown: PAGE });
byId("more").onclick = () => {
  const first = state.shown;
  change({ shown: first + 5 * PAGE });
  document.querySelectorAll(".result button, #history summary")[first].focus();
};
onresize = fitTables;
onpopstate = restore;
restore(); // the controls have autocomplete off, or Back would refill them after this
