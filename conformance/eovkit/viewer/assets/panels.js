// Draws the tables and figures of display.py.

const MARKS = { new: "+", changed: "~", gone: "−" };
const classes = (...names) => names.filter(Boolean).join(" ");

function drawChip({ text, tone, changed }) {
  const boxed = tone && tone !== "faint";
  return el("span", { class: classes("chip", boxed && "boxed", tone, changed && "changed") }, text);
}

// For each table, the most letters that each column ever holds, so that columns stay put from step to step.
const LETTERS = new Map();
for (const { title, columns, parts } of DATA.pool.filter((part) => part.is === "table")) {
  const most = LETTERS.get(title) ?? columns.map(({ text }) => text.length);
  const lettersIn = (chips = []) => chips.reduce((sum, { text }) => sum + text.length + 2, 0);
  LETTERS.set(title, most.map((letters, column) =>
    parts.reduce((sofar, place) => Math.max(sofar, lettersIn(DATA.pool[place].cells[column])), letters)));
}

function drawTable({ title, columns }, rows) {
  const headings = columns.map(({ text }) => el("th", { scope: "col" }, text));
  const [first, ...shares] = LETTERS.get(title).map((letters) => Math.min(letters, 50) + 2);
  const whole = shares.reduce((sum, share) => sum + share, first + 3);
  if (shares.length) headings[0].style.width = `${first}ch`;
  // The widest column takes what the others leave.
  const widest = shares.indexOf(Math.max(...shares));
  shares.forEach((share, column) => {
    if (column !== widest) headings[column + 1].style.width = `${(100 * share) / whole}%`;
  });
  const head = el("tr", {}, el("th"), headings);
  const body = rows.map(({ cells, mark }) =>
    el("tr", { class: mark },
      el("td", { class: "mark", title: mark }, MARKS[mark]),
      cells.map((chips, column) =>
        el("td", { "data-column": columns[column]?.text }, el("div", { class: "chips" }, chips.map(drawChip))))));
  return el("table", {}, el("thead", {}, head), el("tbody", {}, body));
}

// Text that is too long for its room is cut short. The tooltip has all of it.
function fitted(text, room, letter) {
  const letters = [...text], most = Math.floor(room / letter);
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
}

function badge(x, y, mark) {
  return mark && svg("g", { class: "badge" }, svg("circle", { cx: x, cy: y, r: 7 }), svg("text", { x, y }, MARKS[mark]));
}

const SHAPES = {
  box: ({ x, y, width, height, text, detail, mark }) => [
    svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 6 }),
    svg("text", { x, y: detail ? y - 8 : y, class: detail && "strong" }, fitted(text, width - 4, 7.2)),
    detail && svg("text", { x, y: y + 9, class: "detail" }, fitted(detail, width - 4, 6.6)),
    badge(x - width / 2, y - height / 2 + 3, mark),
  ],
  line({ path, arrow, text, x = 0, y = 0, mark }) {
    const line = svg("path", { d: path }), label = text && fitted(text, 280, 6.6);
    return [
      line,
      arrow && arrowhead(line),
      label && [svg("text", { x, y }, label), badge(x - label.length * 3.3 - 11, y - 1, arrow && mark)],
    ];
  },
  label: ({ x, y, text, anchor = "middle" }) => svg("text", { x, y, class: anchor }, text),
};

function arrowhead(line) {
  const length = line.getTotalLength();
  const [tail, tip] = [length - 6, length].map((distance) => line.getPointAtLength(distance));
  const degrees = (Math.atan2(tip.y - tail.y, tip.x - tail.x) * 180) / Math.PI;
  return svg("polygon", { points: "1,0 -8,-4 -8,4", transform: `translate(${tip.x} ${tip.y}) rotate(${degrees})` });
}

function drawFigure({ title, width, height }, shapes) {
  const figure = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    shapes.map((shape) =>
      svg("g", { class: classes(shape.is, shape.tone, shape.mark) },
        shape.says && svg("title", {}, shape.says.trim()), SHAPES[shape.is](shape))));
  // It may shrink to fit, but only while its text can be read. After that it scrolls.
  Object.assign(figure.style, { maxWidth: `${width}px`, minWidth: `${width * 0.92}px` });
  return figure;
}

function drawPanel(panel) {
  const parts = panel.parts.map((place) => DATA.pool[place]);
  const draw = panel.is === "table" ? drawTable : drawFigure;
  return el("section", { class: classes("panel", panel.wide && "wide"), "aria-label": panel.title },
    el("h2", {}, panel.title),
    el("div", { class: "scroller" }, parts.length ? draw(panel, parts) : el("span", { class: "faint" }, "Nothing.")),
    parts.length > 0 && [panel.note, ...(panel.terms ?? [])].map((note) => note && el("p", { class: "note" }, note)));
}

// How far each figure is scrolled, by its title. It starts at what is wrong or has changed, and then stays.
const scrolled = new Map();

function fitPanel(section) {
  const scroller = section.querySelector(".scroller"), table = scroller.querySelector("table");
  if (scroller.scrollWidth <= scroller.clientWidth) return;
  if (table) return table.classList.add("stacked");
  const focus = scroller.querySelector(".alarm") ?? scroller.querySelector(".bad, .new, .changed, .gone");
  const centreOf = (node) => (({ left, right }) => (left + right) / 2)(node.getBoundingClientRect());
  if (scrolled.has(section.ariaLabel)) scroller.scrollLeft = scrolled.get(section.ariaLabel);
  else if (focus) scroller.scrollLeft += centreOf(focus) - centreOf(scroller);
  scroller.after(el("p", { class: "note more" }, "Scroll sideways for the rest."));
}

function noteScroll(section) {
  if (section.querySelector(".more")) scrolled.set(section.ariaLabel, section.querySelector(".scroller").scrollLeft);
}
