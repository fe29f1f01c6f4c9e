"""Inputs for the viewer's tests, and a way to look into a view."""

import json

from eovkit.checking.files import TRACES
from eovkit.checking.itf import decode_trace

SHIPPED = sorted((TRACES / "itf").glob("*.itf.json"))
HOSTILE = "</script><img src=x onerror=alert(1)>\x1b[2J\n&lt;"
FOREIGN = {
    "vars": ["bank", "size"],
    "states": [
        {"bank": {"#map": [["E", {"#set": ["goat"]}], ["W", {"#set": []}]]}, "size": {"#bigint": "1"}},
        {"bank": {"#map": [["E", {"#set": []}], ["W", {"#set": ["goat"]}]]}, "size": {"#bigint": "1"}},
    ],
}


def shipped(name):
    return TRACES / "itf" / f"{name}.itf.json"


FORK = shipped("h3b-insert-overtakes-range")


def edited(path, old, new):
    return decode_trace(path.name, path.read_text().replace(old, new).encode())


def hostile_trace():
    return edited(FORK, '"a"', json.dumps(HOSTILE))


def drawn(view, step):
    """The rows or shapes of each panel, by its title."""
    pool = view.data["pool"]
    panels = (pool[place] for place in view.data["frames"][step])
    return {panel.title: [pool[place] for place in panel.parts] for panel in panels}
