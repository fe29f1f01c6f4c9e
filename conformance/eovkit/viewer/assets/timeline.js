// A ledger's blocks from left to right. In a long one, each column stands for several.
function timeline(blocks, codeAt, onPick) {
  const MOST_COLUMNS = 160;
  const HEIGHT = 100;
  const width = Math.ceil(blocks.length / MOST_COLUMNS);
  const columns = [];
  for (let start = 0; start < blocks.length; start += width) {
    const own = blocks.slice(start, start + width);
    const column = { first: own[0], last: own.at(-1), valid: 0, invalid: 0, unknown: 0, size: 0 };
    for (let row = column.first.start; row < column.last.start + column.last.size; row++, column.size++) column[codeAt(row)]++;
    columns.push(column);
  }
  const tallest = Math.max(1, ...columns.map((column) => column.size));

  function drawn(column, x) {
    let top = HEIGHT;
    const bars = ["invalid", "valid", "unknown"].map((kind) => {
      const height = (column[kind] / tallest) * HEIGHT;
      top -= height;
      return height > 0 && svg("rect", { class: kind, x: x + 0.08, y: top, width: 0.84, height });
    });
    const { first, last } = column;
    const name = first === last ? `Block ${first.number}` : `Blocks ${first.number} to ${last.number}`;
    const tip = svg("title", {}, `${name}: ${column.invalid} of ${column.size} invalid\n${first.time ?? ""}`);
    return [bars, svg("rect", { class: "column", x, y: 0, width: 1, height: HEIGHT, onclick: () => onPick(first.start, last.start + last.size, name) }, tip)];
  }

  const marker = svg("rect", { class: "marker", y: 0, width: 1, height: HEIGHT });
  const label = (block) => el("span", {}, `block ${block.number}`, block.time && `, ${block.time}`);
  const legend = `invalid at the bottom; tallest: ${tallest.toLocaleString("en")} transactions in ${width > 1 ? `${width} blocks` : "a block"}`;
  const frame = { viewBox: `0 0 ${columns.length} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": "Transactions in each block" };
  return {
    node: el("section", { class: "panel timeline" }, el("h2", {}, "Blocks over time"), svg("svg", frame, columns.map(drawn), marker),
      el("div", { class: "axis faint" }, label(blocks[0]), el("span", {}, legend), label(blocks.at(-1)))),
    mark: (blockIndex) => marker.setAttribute("x", blockIndex === undefined ? -1 : Math.floor(blockIndex / width)),
  };
}
