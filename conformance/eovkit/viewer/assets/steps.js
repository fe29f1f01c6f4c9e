// The verdict, the list of steps, and moving between them.

const last = DATA.steps.length - 1;
let current = null;

const flagOf = (step) => DATA.flags[step] && el("span", { class: "flag" }, DATA.flags[step]);
const mover = (label, name, target) =>
  el("button", { title: name, "aria-label": name, onclick: () => show(target()) }, label);

const items = DATA.steps.map((title, step) =>
  el("li", { class: DATA.loop !== null && step >= DATA.loop && "looping", title, onclick: () => show(step) },
    el("span", { class: "number" }, step), el("span", { class: "name" }, title), flagOf(step)));
const list = el("ol", {}, items);
const back = mover("←", "Previous step (left arrow)", () => current - 1);
const forward = mover("→", "Next step (right arrow)", () => current + 1);
const heading = el("div", { id: "step", "aria-live": "polite" });
const panels = el("div", { id: "panels" });

function drawVerdict({ tone, headline, facts }) {
  return el("div", { id: "verdict", class: tone },
    el("div", { class: "headline" },
      el("strong", {}, headline),
      el("span", {}, [...new Set([DATA.departure, DATA.failing])].map((step) =>
        step !== null && el("button", { onclick: () => show(step) }, `Go to step ${step}`)))),
    facts.length > 0 && el("dl", {}, facts.map(([name, text]) => [el("dt", {}, name), el("dd", {}, text)])));
}

function show(wanted) {
  const step = Math.max(0, Math.min(last, wanted));
  items[current]?.removeAttribute("aria-current");
  current = step;
  items[step].setAttribute("aria-current", "step");
  keepInSight(items[step]);
  back.disabled = step === 0;
  forward.disabled = step === last;
  heading.replaceChildren(
    el("span", { class: "faint" }, `Step ${step} of ${last}`), el("strong", {}, DATA.steps[step]), flagOf(step) || "");
  [...panels.children].forEach(noteScroll);
  panels.replaceChildren(...DATA.frames[step].map((place) => drawPanel(DATA.pool[place])));
  [...panels.children].forEach(fitPanel);
  place.set({ step });
}

// Unlike scrollIntoView, this moves neither the page nor a notebook around it.
function keepInSight(item) {
  const margin = 2 * item.offsetHeight;
  const least = item.offsetTop + item.offsetHeight + margin - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, least), item.offsetTop - margin);
}

const followAddress = () => show(/^\d+$/.test(place.get("step")) ? Number(place.get("step")) : DATA.opening);

document.body.append(
  el("header", {}, el("h1", {}, DATA.title), el("span", { class: "faint" }, DATA.subtitle)),
  drawVerdict(DATA.verdict),
  el("div", { id: "run" },
    el("nav", { class: "panel", "aria-label": "Steps" }, el("h2", {}, "Steps"), list),
    el("main", {},
      el("div", { id: "bar" }, back, forward, heading,
        el("span", { id: "legend" }, Object.entries({ ...MARKS, wrong: "✗" }).map(([name, sign]) => [el("b", {}, sign), name]))),
      panels)));

const by = (steps) => () => show(current + steps);
onKeys({
  ArrowLeft: by(-1), ArrowUp: by(-1), ArrowRight: by(1), ArrowDown: by(1),
  Home: () => show(0), End: () => show(last),
});
addEventListener("hashchange", followAddress);
addEventListener("resize", () => show(current));
followAddress();
