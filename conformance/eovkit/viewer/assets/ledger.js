const ROW_HEIGHT = 24;
const VICTIMS_SHOWN = 200;
const [ID, CODE, CALL, CREATOR, OPERATIONS, TOLD, WINNER, LOST_ON] = Array(8).keys();
const { texts, rows } = DATA;

const blocks = [];
const blockOf = new Uint32Array(rows.length);
for (const [number, size, time] of DATA.blocks) {
  const start = blocks.length ? blocks.at(-1).start + blocks.at(-1).size : 0;
  blockOf.fill(blocks.length, start, start + size);
  blocks.push({ number, size, time, start });
}
const blockByNumber = new Map(blocks.map((block) => [String(block.number), block]));

const positionOf = (row) => `${blocks[blockOf[row]].number}:${row - blocks[blockOf[row]].start}`;
const codeOf = (row) => texts[rows[row][CODE]];
const kindOf = (row) => (codeOf(row) === "VALID" ? "valid" : codeOf(row) === "no recorded code" ? "unknown" : "invalid");
const toneOf = (row) => ({ valid: "good", invalid: "bad", unknown: "faint" })[kindOf(row)];

function rowAt(position) {
  const [, number, slot] = /^(\d+):(\d+)$/.exec(position ?? "") ?? [];
  const block = blockByNumber.get(number);
  return block && Number(slot) < block.size ? block.start + Number(slot) : null;
}

let matches = [];
let chosen = null;
// Why no transaction is shown, when none is.
let excuse = "";
let [code, key, tab] = ["", "", ""];

// Finding

// Each distinct text is searched once, however many rows have it.
function search() {
  const tests = query.value.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    if (word === "valid" || word === "invalid") return (row) => kindOf(row) === word;
    const hit = texts.map((text) => text.toLowerCase().includes(word));
    const [number, slot] = word.split(":");
    const block = blockByNumber.get(number);
    if (block && slot === "") return (row) => blocks[blockOf[row]] === block;
    if (rowAt(word) !== null) return (row) => row === rowAt(word);
    return (row) => {
      const fields = rows[row];
      const named = fields[ID].startsWith(word) || hit[fields[CODE]] || hit[fields[CALL]] || hit[fields[CREATOR]];
      return named || fields[OPERATIONS].some((text, index) => index % 3 === 1 && hit[text]);
    };
  });
  const keyText = texts.indexOf(key);
  if (key) tests.push((row) => rows[row][LOST_ON] === keyText || rows[row][OPERATIONS].some((text, at) => at % 3 === 1 && text === keyText));
  matches = [];
  for (let row = 0; row < rows.length; row++) {
    if ((!code || codeOf(row) === code) && tests.every((test) => test(row))) matches.push(row);
  }
  found.textContent = `${matches.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  spacer.style.height = `${matches.length * ROW_HEIGHT}px`;
  for (const button of codes.children) button.setAttribute("aria-pressed", button.dataset.code === code);
  keyFilter.replaceChildren(key && el("button", { title: "Drop this filter", onclick: () => ((key = ""), refine(true)) }, `Uses ${key} ✕`));
}

function refine(isVisit) {
  search();
  tab = "";
  choose(matches.includes(chosen) ? chosen : (matches[0] ?? null), { isVisit });
}

// Only the rows in sight exist.
function drawRows() {
  const first = Math.floor(list.scrollTop / ROW_HEIGHT);
  const visible = matches.slice(first, first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 1).map((row, index) => {
    const node = el("div", { class: "row mono", role: "option", "aria-selected": String(row === chosen), onclick: () => choose(row) },
      el("span", {}, positionOf(row)), el("span", { class: toneOf(row) }, codeOf(row)), el("span", {}, texts[rows[row][CALL]]));
    node.style.top = `${(first + index) * ROW_HEIGHT}px`;
    return node;
  });
  spacer.replaceChildren(...visible);
}

// One transaction

function link(fields, text) {
  const address = new URLSearchParams(fields);
  // A notebook's frame cannot follow a link within itself.
  const onclick = (event) => location.protocol === "about:" && (event.preventDefault(), follow(address));
  return el("a", { href: `#${address}`.replaceAll("%3A", ":"), onclick }, text);
}

const linked = (position, text) => (rowAt(position) === null ? text : link({ tx: position }, text));
const triples = (numbers) => Array.from({ length: numbers.length / 3 }, (_, at) => numbers.slice(3 * at, 3 * at + 3).map((n) => texts[n]));
const facts = (pairs) => el("dl", { class: "facts mono" }, pairs.map(([label, ...value]) => [el("dt", {}, label), el("dd", {}, value)]));

function drawDetail() {
  if (chosen === null) return detail.replaceChildren(el("h3", { role: "status" }, excuse));
  const fields = rows[chosen];
  const position = positionOf(chosen);
  const text = texts.indexOf(position);
  const victims = [];
  for (let row = chosen + 1; text > 0 && row < rows.length; row++) if (rows[row][WINNER] === text) victims.push(row);
  const operations = triples(fields[OPERATIONS]).map(([verb, what, seen]) =>
    [verb, what, seen && [" @ ", linked(seen, seen)], differing.has(what) && [" ", el("b", { class: "bad" }, link({ tab: "state" }, "differs in the state"))]]);
  detail.replaceChildren(el("div", {},
    el("h3", {}, `Transaction ${position} `, el("span", { class: toneOf(chosen) }, codeOf(chosen))),
    facts([["Id", fields[ID]], ["Call", texts[fields[CALL]]], ["Creator", texts[fields[CREATOR]]]]),
    fields[TOLD].length > 0 && [el("h2", {}, "Why"), facts(triples(fields[TOLD]).map(([label, line, link]) => [label, linked(link, line)]))],
    victims.length > 0 && [
      el("h2", {}, `It makes ${victims.length.toLocaleString("en")} fail`),
      el("div", { class: "victims mono" }, victims.slice(0, VICTIMS_SHOWN).map((row) => linked(positionOf(row), positionOf(row))),
        victims.length > VICTIMS_SHOWN && "..."),
    ],
    operations.length > 0 && [el("h2", {}, "Reads and writes"), facts(operations)]));
}

function choose(row, { isVisit = false, why = "No transaction matches.", asked = null } = {}) {
  [chosen, excuse] = [row, why];
  showTab();
  const top = matches.indexOf(row) * ROW_HEIGHT;
  if (top < list.scrollTop || top + ROW_HEIGHT > list.scrollTop + list.clientHeight) list.scrollTop = top - list.clientHeight / 2;
  chart.mark(blockOf[row]);
  place.set({ tx: row === null ? asked : positionOf(row), q: query.value, code, key, tab }, isVisit);
  drawRows();
  drawDetail();
}

// The first match in a column of the timeline.
function visit(start, end, name) {
  tab = "";
  const row = matches.find((one) => one >= start && one < end) ?? null;
  choose(row, { isVisit: true, why: `${name}: no transaction there matches.`, asked: chosen === null ? place.get("tx") : positionOf(chosen) });
}

function move(by, wanted = () => true) {
  const ahead = by > 0 ? matches.find((row) => row > (chosen ?? -1) && wanted(row)) : matches.findLast((row) => row < chosen && wanted(row));
  if (ahead !== undefined) choose(ahead);
}

function follow(address) {
  [query.value, code, key, tab] = ["q", "code", "key", "tab"].map((name) => address.get(name) ?? "");
  if (!address.size && DATA.state.tone === "bad") tab = "state";
  if (!Object.hasOwn(tabs, tab)) tab = "";
  search();
  const asked = address.get("tx"), row = rowAt(asked);
  if (asked === null) return choose(matches.find(isInvalid) ?? matches[0] ?? null);
  if (row !== null && !matches.includes(row)) {
    [query.value, code, key] = ["", "", ""];
    search();
  }
  choose(row, { why: `This ledger has no transaction ${asked}. It holds blocks ${blocks[0].number} to ${blocks.at(-1).number}.`, asked });
}

// Hot keys and the state

const count = (number) => number?.toLocaleString("en") ?? "";

function hotSpots(title, spots) {
  const lost = ({ loser, winner, count: times }) => el("div", { class: "faint" }, `${loser} ${winner ? `lost to ${winner}` : "failed"}: ${count(times)}`);
  return spots.length > 0 && el("table", { class: "hot mono" },
    el("tr", {}, ["conflicts", "reads", "writes", title].map((name) => el("th", { scope: "col" }, name))),
    spots.map((spot) => el("tr", {},
      el("td", { class: spot.conflicts > 0 && "bad" }, count(spot.conflicts)), el("td", {}, count(spot.reads)), el("td", {}, count(spot.writes)),
      el("td", {}, link({ key: spot.name }, spot.name), spot.collisions.map(lost)))));
}

function hotPanel({ keys, ranges }) {
  const about = keys.length + ranges.length ? "Ranked by the transactions that failed on each, and then by use." : "No key is both written and used twice.";
  return el("section", { class: "panel sheet" }, el("p", { class: "faint" }, about), hotSpots("key", keys), hotSpots("range", ranges));
}

function statePanel({ summary, differences }) {
  return el("section", { class: "panel sheet" },
    summary.map((line) => el("p", {}, line)),
    differences.map(({ name, fault, lines }) => el("article", {},
      el("h3", { class: "mono" }, link({ key: name }, name), " ", el("span", { class: "bad" }, fault)),
      facts(lines.map(([label, text, position]) => [label, linked(position, text)])))));
}

function showTab() {
  for (const [name, { button, panel }] of Object.entries(tabs)) {
    button.setAttribute("aria-selected", name === tab);
    panel.hidden = name !== tab;
  }
}

// The page

const query = el("input", { type: "search", placeholder: "Id, key, function, creator, 12:3 or 12:", "aria-label": "Search", oninput: () => refine(false),
  onkeydown: (event) => event.key === "Enter" && query.blur() });
const found = el("span", { class: "faint found", "aria-live": "polite" });
const spacer = el("div");
const list = el("div", { class: "list", role: "listbox", "aria-label": "Transactions", onscroll: drawRows }, spacer);
const detail = el("section", { class: "panel detail" });
const chart = timeline(blocks, kindOf, visit);
const keyFilter = el("div", { class: "key mono" });
const differing = new Set(DATA.state.differences.map(({ name }) => name));
const codes = el("div", { class: "codes" }, DATA.counts.map(([name, count]) =>
  el("button", { "data-code": name, onclick: () => ((code = code === name ? "" : name), refine(true)) }, `${name} `, el("b", {}, count.toLocaleString("en")))));

const tabs = Object.fromEntries([
  ["", "Transactions", el("main", {}, el("section", { class: "panel finder" }, el("div", {}, el("div", { class: "search" }, query, found), keyFilter), list), detail)],
  ["hot", "Hot keys", hotPanel(DATA.hot)],
  ["state", el("span", { class: DATA.state.tone }, DATA.state.label), statePanel(DATA.state)],
].map(([name, label, panel]) => {
  const onclick = () => ((tab = name), choose(chosen, { isVisit: true, why: excuse }));
  return [name, { panel, button: el("button", { role: "tab", onclick }, label) }];
}));

document.body.append(
  el("header", {}, el("h1", {}, DATA.title),
    el("p", { class: "faint" }, `${DATA.extent}. Keys: arrows to step, n and p for the next and previous invalid, / to search.`),
    DATA.notes.map((note) => el("p", { class: "bad" }, note)), codes),
  chart.node,
  el("div", { class: "tabs", role: "tablist" }, Object.values(tabs).map(({ button }) => button)),
  ...Object.values(tabs).map(({ panel }) => panel),
);

const isInvalid = (row) => kindOf(row) === "invalid";
// The other tabs leave the keys to the browser, which scrolls by them.
onKeys({
  ArrowDown: () => move(1), ArrowRight: () => move(1), ArrowUp: () => move(-1), ArrowLeft: () => move(-1),
  n: () => move(1, isInvalid), p: () => move(-1, isInvalid),
  Home: () => choose(matches[0] ?? null), End: () => choose(matches.at(-1) ?? null),
  "/": () => query.focus(),
}, () => !tab);
const followAddress = () => follow(new URLSearchParams(location.hash.slice(1)));
addEventListener("popstate", followAddress);
addEventListener("resize", drawRows);
followAddress();
