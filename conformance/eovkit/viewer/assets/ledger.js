const ROW_HEIGHT = 24;
const VICTIMS_SHOWN = 200;
const [ID, CODE, CALL, CREATOR, OPERATIONS, TOLD, WINNER] = Array(7).keys();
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
let chosen = 0;
let code = "";

// Finding

// Each distinct text is searched once, however many rows have it.
function search() {
  const tests = query.value.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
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
  matches = [];
  for (let row = 0; row < rows.length; row++) {
    if ((!code || codeOf(row) === code) && tests.every((test) => test(row))) matches.push(row);
  }
  found.textContent = `${matches.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  spacer.style.height = `${matches.length * ROW_HEIGHT}px`;
  for (const button of codes.children) button.setAttribute("aria-pressed", button.dataset.code === code);
}

function refine() {
  search();
  choose(matches.includes(chosen) ? chosen : (matches[0] ?? chosen));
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

function linked(position, text) {
  const row = rowAt(position);
  // A notebook's frame cannot follow a link within itself.
  const onclick = (event) => location.protocol === "about:" && (event.preventDefault(), reveal(row));
  return row === null ? text : el("a", { href: `#tx=${position}`, onclick }, text);
}

const triples = (numbers) => Array.from({ length: numbers.length / 3 }, (_, at) => numbers.slice(3 * at, 3 * at + 3).map((n) => texts[n]));
const facts = (pairs) => el("dl", { class: "facts mono" }, pairs.map(([label, ...value]) => [el("dt", {}, label), el("dd", {}, value)]));

function drawDetail() {
  const fields = rows[chosen];
  const position = positionOf(chosen);
  const text = texts.indexOf(position);
  const victims = [];
  for (let row = chosen + 1; text > 0 && row < rows.length; row++) if (rows[row][WINNER] === text) victims.push(row);
  const operations = triples(fields[OPERATIONS]).map(([verb, what, seen]) => [verb, what, seen && [" @ ", linked(seen, seen)]]);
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

function choose(row) {
  chosen = row;
  const top = matches.indexOf(row) * ROW_HEIGHT;
  if (top < list.scrollTop || top + ROW_HEIGHT > list.scrollTop + list.clientHeight) list.scrollTop = top - list.clientHeight / 2;
  chart.mark(blockOf[row]);
  place.set({ tx: positionOf(row), q: query.value, code });
  drawRows();
  drawDetail();
}

function reveal(row) {
  if (!matches.includes(row)) {
    [query.value, code] = ["", ""];
    search();
  }
  choose(row);
}

function move(by, wanted = () => true) {
  const ahead = by > 0 ? matches.find((row) => row > chosen && wanted(row)) : matches.findLast((row) => row < chosen && wanted(row));
  if (ahead !== undefined) choose(ahead);
}

function followAddress() {
  [query.value, code] = [place.get("q") ?? "", place.get("code") ?? ""];
  search();
  reveal(rowAt(place.get("tx")) ?? matches.find((row) => kindOf(row) === "invalid") ?? matches[0] ?? 0);
}

// The page

const query = el("input", { type: "search", placeholder: "Id, key, function, creator, 12:3 or 12:", "aria-label": "Search", oninput: refine,
  onkeydown: (event) => event.key === "Enter" && query.blur() });
const found = el("span", { class: "faint found", "aria-live": "polite" });
const spacer = el("div");
const list = el("div", { class: "list", role: "listbox", "aria-label": "Transactions", onscroll: drawRows }, spacer);
const detail = el("section", { class: "panel detail" });
const chart = timeline(blocks, kindOf, (row) => reveal(Math.min(row, rows.length - 1)));
const codes = el("div", { class: "codes" }, DATA.counts.map(([name, count]) =>
  el("button", { "data-code": name, onclick: () => ((code = code === name ? "" : name), refine()) }, `${name} `, el("b", {}, count.toLocaleString("en")))));

document.body.append(
  el("header", {}, el("h1", {}, DATA.title),
    el("p", { class: "faint" }, `${DATA.extent}. Keys: arrows to step, n and p for the next and previous invalid, / to search.`),
    DATA.notes.map((note) => el("p", { class: "bad" }, note)), codes),
  chart.node,
  el("main", {}, el("section", { class: "panel finder" }, el("div", { class: "search" }, query, found), list), detail),
);

const isInvalid = (row) => kindOf(row) === "invalid";
onKeys({
  ArrowDown: () => move(1), ArrowRight: () => move(1), ArrowUp: () => move(-1), ArrowLeft: () => move(-1),
  n: () => move(1, isInvalid), p: () => move(-1, isInvalid),
  Home: () => choose(matches[0] ?? chosen), End: () => choose(matches.at(-1) ?? chosen),
  "/": () => query.focus(),
});
addEventListener("hashchange", followAddress);
addEventListener("resize", drawRows);
followAddress();
