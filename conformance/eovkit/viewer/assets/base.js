const DATA = JSON.parse(document.getElementById("data").textContent);

// Children that are strings become text nodes, so nothing from the input is ever parsed as markup.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== null && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

const el = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// The part of the address after #, which keeps the reader's place.
const place = {
  get: (name) => new URLSearchParams(location.hash.slice(1)).get(name),
  // With `isVisit`, the Back button returns to the place before.
  set(fields, isVisit = false) {
    if (location.protocol === "about:") return; // a notebook's frame has no address
    const kept = Object.entries(fields).filter(([, value]) => value !== "" && value !== null);
    history[isVisit ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams(kept)}`);
  },
};

// Keys that the browser or a text field has a use for are left to them.
function onKeys(actions, areInUse = () => true) {
  addEventListener("keydown", (event) => {
    const typing = event.target.matches("input[type=search], select");
    if (!areInUse() || typing || event.altKey || event.ctrlKey || event.metaKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}
