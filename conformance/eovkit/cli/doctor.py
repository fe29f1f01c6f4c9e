"""`doctor`."""

from functools import partial

from eovkit.checking.doctor import examine, probe
from eovkit.cli.output import AS_EXPECTED, TOOL_FAILED, print_json, say
from eovkit.hybrids.engines import ENGINES, place_of


def doctor(as_json: bool) -> int:
    tools = examine() + [
        probe(name, "the hybrids", partial(place_of, name), "", required=False) for name in ENGINES
    ]
    missing = [tool for tool in tools if tool.required and not tool.found]
    if as_json:
        print_json({"tools": tools})
    else:
        for tool in tools:
            mark = "ok" if tool.found else "MISSING" if tool.required else "optional"
            say(f"  {mark:<9} {tool.name:<18} {tool.detail}")
        needs = "; ".join(f"{tool.name} (for {tool.needed_for})" for tool in missing)
        say(f"\nStill needed: {needs}." if missing else "\nEverything that eovkit needs is here.")
    return TOOL_FAILED if missing else AS_EXPECTED
