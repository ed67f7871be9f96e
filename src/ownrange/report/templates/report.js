// The worklist, and the view of one subject. The address ends in #rank-N while one is open.

const PAGE_ROWS = 25;
const byId = (id) => document.getElementById(id);
const markers = JSON.parse(byId("markers").textContent);
// Case and accents do not count in a search.
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const entries = JSON.parse(byId("entries").textContent).map((entry, i) => {
  const [tests, flags, masked] = entry.counts;
  return { ...entry, tests, flags, masked, rank: i + 1, folded: folded(entry.name) };
});

const collator = new Intl.Collator(undefined, { numeric: true });
const count = (name, field) => ({ name, cell: (entry) => entry[field], first: -1 });
const evidence = (name, i) => ({
  name,
  cell: (entry) => entry.evidence[i],
  key: (entry) => (entry.evidence[i] ? number(entry.evidence[i]) : 2),
});
const strongest = { name: "Strongest marker", cell: (entry) => markers[entry.sheets[0].marker].name, text: true };
const COLUMNS = [
  { name: "Rank", cell: (entry) => entry.rank },
  { name: "Subject", cell: (entry) => entry.name, text: true, link: true },
  ...(markers.length > 1 ? [strongest] : []),
  count("Tests", "tests"),
  count("Flags", "flags"),
  count("Masked", "masked"),
  evidence("Smallest p", 0),
  evidence("Corrected p", 1),
  evidence("q-value", 2),
];
const state = { column: COLUMNS[0], direction: 1, page: 0, listed: entries, scroll: 0 };

function relist() {
  const { column, direction } = state;
  const key = column.key ?? column.cell;
  const order = column.text ? collator.compare : (a, b) => a - b;
  const wanted = folded(byId("search").value.trim());
  const flaggedOnly = byId("only-flagged").checked;
  state.listed = entries
    .filter((entry) => entry.folded.includes(wanted) && (entry.flags || !flaggedOnly))
    .sort((a, b) => direction * order(key(a), key(b)) || a.rank - b.rank);
  for (const each of COLUMNS) {
    const sorted = direction > 0 ? "ascending" : "descending";
    each.heading.setAttribute("aria-sort", each === column ? sorted : "none");
  }
  showPage(0);
}

function showPage(page) {
  state.page = page;
  const [start, total] = [page * PAGE_ROWS, state.listed.length];
  const rows = state.listed.slice(start, start + PAGE_ROWS).map((entry) => {
    const href = `#rank-${entry.rank}`;
    const cells = COLUMNS.map(({ cell, text, link }) => {
      const content = String(cell(entry));
      return html("td", text ? { class: "left" } : {}, [link ? html("a", { href }, [content]) : content]);
    });
    const row = html("tr", {}, cells);
    row.onclick = () => getSelection().isCollapsed && (location.hash = href);
    return row;
  });
  byId("subjects").tBodies[0].replaceChildren(...rows);
  const [from, to, of] = [start + 1, start + rows.length, total].map((n) => n.toLocaleString("en"));
  byId("shown").textContent = total ? `${from} to ${to} of ${of}` : "No listed subject matches";
  byId("earlier").disabled = page === 0;
  byId("later").disabled = start + PAGE_ROWS >= total;
}

function sheetOf(sheet, entry) {
  const marker = markers[sheet.marker];
  const used = (cells, tag) => cells.flatMap((cell, i) => (marker.headings[i] ? [html(tag, {}, [cell])] : []));
  const kind = (row) => /^(flagged|masked)?/i.exec(row[RESULT])[0].toLowerCase();
  const stratum = html("span", { class: "quiet" }, [sheet.stratum && ` prior for ${sheet.stratum}`]);
  return html("section", { class: "sheet" }, [
    html("h2", {}, [marker.label, stratum]),
    chart(sheet, marker, `Subject ${entry.name}`),
    html("table", { class: "readings" }, [
      html("thead", {}, [html("tr", {}, used(marker.headings, "th"))]),
      html("tbody", {}, sheet.rows.map((row) => html("tr", { class: kind(row) }, used(row, "td")))),
    ]),
  ]);
}

function showSubject(entry) {
  const heading = byId("subject").querySelector("h1");
  heading.replaceChildren("Subject ", html("bdi", {}, [entry.name]));
  const [smallest, corrected, q] = entry.evidence;
  byId("evidence").textContent = entry.tests
    ? `Rank ${entry.rank}. Tests: ${entry.tests}; flags: ${entry.flags}; masked: ${entry.masked}. ` +
      `Smallest p ${smallest}; corrected p ${corrected}; q-value ${q}.`
    : "None of this subject's readings could be tested.";
  byId("sheets").replaceChildren(...entry.sheets.map((sheet) => sheetOf(sheet, entry)));
  const list = state.listed.includes(entry) ? state.listed : entries;
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    const neighbour = list[list.indexOf(entry) + step];
    if (neighbour) byId(id).href = `#rank-${neighbour.rank}`;
    else byId(id).removeAttribute("href");
  }
  scrollTo(0, 0);
  heading.focus({ preventScroll: true });
}

function route() {
  const entry = entries[/^#rank-(\d+)$/.exec(location.hash)?.[1] - 1];
  const returning = byId("overview").hidden;
  if (!returning) state.scroll = scrollY;
  byId("overview").hidden = Boolean(entry);
  byId("subject").hidden = !entry;
  if (entry) showSubject(entry);
  else if (returning && location.hash === "#meaning") byId("meaning").scrollIntoView();
  else if (returning) scrollTo(0, state.scroll);
}

for (const column of COLUMNS) {
  const button = html("button", {}, [column.name]);
  button.onclick = () => {
    state.direction = state.column === column ? -state.direction : (column.first ?? 1);
    state.column = column;
    relist();
  };
  column.heading = html("th", column.text ? { class: "left" } : {}, [button]);
}
byId("subjects").tHead.append(html("tr", {}, COLUMNS.map((column) => column.heading)));
byId("search").oninput = byId("only-flagged").onchange = relist;
byId("earlier").onclick = () => showPage(state.page - 1);
byId("later").onclick = () => showPage(state.page + 1);
addEventListener("hashchange", route);
relist();
route();
