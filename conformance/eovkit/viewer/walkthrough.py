"""A run to step through, as a View: packed for the page, and printed for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from textwrap import wrap

from msgspec import Struct
from msgspec.structs import replace

from eovkit.forensics.text import one_line, printable
from eovkit.ledger.errors import InputError
from eovkit.viewer.changes import with_marks
from eovkit.viewer.display import Frame, Panel, Part, Tone
from eovkit.viewer.page import View
from eovkit.viewer.text import panel_lines

_LONGEST_FACT = 2_000
_STEPS_PRINTED_EACH_SIDE = 40


class Verdict(Struct, frozen=True):
    tone: Tone
    headline: str
    facts: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Walkthrough:
    kind: str
    title: str
    subtitle: str
    verdict: Verdict
    frames: Iterable[Frame]
    flags: dict[int, str] = field(default_factory=dict)
    """A word for some steps."""
    telling_step: int | None = None
    """Where it goes wrong."""
    loop: int | None = None
    opens_at: int = 0


class Pool:
    """Each distinct row, shape and panel is in the page once, since a step changes few of them."""

    def __init__(self) -> None:
        self.places: dict[Part, int] = {}

    def place(self, part: Part) -> int:
        return self.places.setdefault(part, len(self.places))

    def add(self, panel: Panel) -> int:
        return self.place(replace(panel, parts=tuple(map(self.place, panel.parts))))


def view_of(run: Walkthrough, step: int | None) -> View:
    if step is None:
        step = run.opens_at if run.telling_step is None else run.telling_step
    pool, titles, panels, shown = Pool(), [], [], None
    for number, frame in enumerate(with_marks(run.frames)):
        titles.append(frame.title)
        panels.append([pool.add(panel) for panel in frame.panels])
        if number == step:
            shown = frame
    if shown is None:
        raise InputError(f"{run.title}: has no step {step}. Its steps are 0 to {len(titles) - 1}.")

    title, subtitle = one_line(run.title), one_line(run.subtitle)
    facts = [(name, as_fact(text)) for name, text in run.verdict.facts]
    verdict = Verdict(run.verdict.tone, as_fact(run.verdict.headline), facts)
    data = {
        "title": title,
        "subtitle": subtitle,
        "verdict": verdict,
        "steps": titles,
        "flags": run.flags,
        "telling": run.telling_step,
        "loop": run.loop,
        "opening": step,
        "frames": panels,
        "pool": list(pool.places),
    }
    lines = [title, subtitle, "", *verdict_lines(verdict), "", *step_lines(titles, run.flags, step)]
    lines += ["", f"After step {step}, {shown.title}   (+ new, ~ changed, - gone)"]
    lines += [line for panel in shown.panels for line in panel_lines(panel)]
    return View(
        title, data, ["steps.css", "panels.css", "panels.js", "steps.js"], lines, run.kind, len(titles) - 1, step
    )


def as_fact(text: str) -> str:
    cut = text if len(text) <= _LONGEST_FACT else f"{text[:_LONGEST_FACT]}..."
    return printable(cut).replace("\n", "\\n")


def verdict_lines(verdict: Verdict) -> Iterator[str]:
    yield verdict.headline
    for name, text in verdict.facts:
        for place, line in enumerate(wrap(text, 100, break_long_words=False, break_on_hyphens=False)):
            yield f"  {'' if place else name:<9} {line}"


def step_lines(titles: Sequence[str], flags: dict[int, str], current: int) -> Iterator[str]:
    near = range(len(titles))[max(current - _STEPS_PRINTED_EACH_SIDE, 0) : current + _STEPS_PRINTED_EACH_SIDE + 1]
    if near.start:
        yield f"  ... steps 0 to {near.start - 1}"
    for number in near:
        flag = f"   <- {flags[number]}" if number in flags else ""
        yield f"{'>' if number == current else ' '} {number:>3}  {titles[number]}{flag}"
    if near.stop < len(titles):
        yield f"  ... steps {near.stop} to {len(titles) - 1}"
