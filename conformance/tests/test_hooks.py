"""Each rule of docs/map.md has a hook with public types, and replay holds a variant to its spec."""

import inspect
import pkgutil
import re
from dataclasses import replace
from pathlib import Path
from typing import get_args, get_type_hints

import pytest
from msgspec import structs

from eovkit import api
from eovkit.api import Cutter, InputError, Rules, Variant, read_trace, replay_traces
from eovkit.areas.ordering.profile_cutting import Batches, Cut, Event
from eovkit.checking.files import TRACES
from eovkit.checking.values import Map
from eovkit.drivers.hooks import RULE_OF
from eovkit.suite.server import Server, Setup

MAP = (Path(__file__).parents[2] / "docs" / "map.md").read_text()
# The other rows are the replay's own: what the network or a faulty sender does.
RULES = sorted({name for name in re.findall(r"\| `([a-z][\w.]+)` \|", MAP) if not name.startswith("areas.")})
CLASSES = {part: kind for part, kind in vars(Variant()).items() if inspect.isclass(kind)}


def trace(model):
    return read_trace(TRACES / "itf" / f"{model}-0000.itf.json")


def hooks_of(rule):
    if hooks := [getattr(Rules, hook) for hook, name in RULE_OF.items() if name == f"eovkit.{rule}"]:
        return hooks
    found = pkgutil.resolve_name(f"eovkit.{rule}")
    methods = [(kind, one) for kind in CLASSES.values() for _, one in inspect.getmembers(kind, inspect.isfunction)]
    return [one for kind, one in methods if found is one or (found is kind and one.__name__[0] != "_")]


def own_types(hint):
    if inspect.isclass(hint) and hint.__module__.startswith("eovkit."):
        yield hint
    for part in hint if isinstance(hint, list) else get_args(hint):
        yield from own_types(part)


def test_each_rule_of_the_map_has_a_hook_whose_types_are_public():
    public = {kind for name in api.__all__ for kind in own_types(getattr(api, name))}
    assert len(RULES) > 60
    assert [rule for rule in RULES if not hooks_of(rule)] == []
    hints = [hint for rule in RULES for hook in hooks_of(rule) for hint in get_type_hints(hook).values()]
    assert {kind for hint in [*hints, *CLASSES.values()] for kind in own_types(hint)} - public == set()


def passing_on(kind, *methods):
    def override(name):
        return lambda self, *arguments, **options: getattr(kind, name)(self, *arguments, **options)

    return type("PassingOn", (kind,), {name: override(name) for name in methods})


def test_every_hook_is_called_and_super_is_the_references_rule():
    variant = Variant(
        rules=passing_on(Rules, *RULE_OF),
        cutter=passing_on(Cutter, "add", "cut", "arrange"),
        simulation=passing_on(api.Simulation, "get"),
        organisation=passing_on(api.Organisation, "assemble"),
    )
    models = ("validation-walks", "pipeline-private", "commit-private", "system", "ordering-walks")
    report = replay_traces(map(trace, models), variant)
    assert (report.mismatches, report.not_in_force) == ([], {"rules.directory_of"})
    with variant.in_force() as run:
        assert pkgutil.resolve_name(RULE_OF["directory_of"])({"a": ["x"], "b": []}, "b")["a"] == api.Filter.of("x")
    assert run.called == {"rules.directory_of"}


def test_a_hook_that_no_step_runs_is_named_although_another_ran():
    variant = Variant(rules=passing_on(Rules, "judge", "vote_on"), cutter=passing_on(Cutter, "arrange", "add"))
    assert replay_traces([trace("validation-walks")], variant).not_in_force == {"rules.vote_on", "cutter.add"}


def test_a_misspelt_rule_is_refused_beside_a_right_one():
    with pytest.raises(InputError, match=r"Typo\.check_read replaces no rule"):
        Variant(rules=type("Typo", (passing_on(Rules, "judge"),), {"check_read": lambda *_: None}))


class Blind(api.Simulation):
    def get(self, key):
        super().get(key)
        self._gets[key] = api.Read(key, None)


class OneByOne(Cutter):
    def add(self, envelope, limits):
        return super().add(envelope, structs.replace(limits, max_count=1))


def arranging(function):
    return Variant(cutter=type("Mine", (Cutter,), {"arrange": lambda self, transactions: function(transactions)}))


@pytest.mark.parametrize(
    ("variant", "field"),
    [(Variant(simulation=Blind), "batch"), (arranging(reversed), "chain"), (arranging(lambda txs: []), "chain")],
)
def test_a_change_that_the_spec_lacks_is_a_mismatch(variant, field):
    (mismatch,) = replay_traces([trace("validation-walks")], variant).mismatches
    assert mismatch.field.startswith(field)


@pytest.mark.parametrize(
    ("function", "says"),
    [
        (lambda txs: None, "must return transactions"),
        (lambda txs: [*txs, txs[0]], "twice"),
        (lambda txs: [structs.replace(one) for one in txs], "that it was not given"),
    ],
)
def test_a_cutter_cannot_make_up_a_transaction(function, says):
    (mismatch,) = replay_traces([trace("validation-walks")], arranging(function)).mismatches
    assert says in mismatch.actual


def test_the_adapter_cuts_as_the_variant_does():
    request = Cut(5, 100, (Event("envelope", 1), Event("envelope", 1)))
    cut = [Server(Setup(Variant(cutter=kind))).ask(request, Batches).batches for kind in (Cutter, OneByOne)]
    assert [len(batches) for batches in cut] == [0, 2]


def with_heights():
    plain = trace("validation-walks")
    return replace(
        plain, states=[state | {"heights": Map(peer=len(state["codes"]) + 1)} for state in plain.states]
    )


def heights(run):
    return {name: node.store.height for name, node in run.nodes.items()}


def test_a_variable_that_a_spec_adds_is_compared():
    assert replay_traces([with_heights()]).not_compared == {"heights"}
    report = replay_traces([with_heights()], Variant(variables={"heights": heights, "absent": heights}))
    assert (report.mismatches, report.not_compared, report.not_in_force) == ([], set(), {"variables.absent"})
    (wrong,) = replay_traces([with_heights()], Variant(variables={"heights": lambda run: {"peer": 1}})).mismatches
    assert (wrong.action, wrong.field, wrong.expected, wrong.actual) == ("Commit", "heights.peer", "2", "1")


def test_a_variable_of_no_type_of_the_specs_is_refused():
    with pytest.raises(InputError, match="variable heights holds None"):
        replay_traces([with_heights()], Variant(variables={"heights": lambda run: None}))


def test_a_variable_cannot_stand_in_for_one_that_replay_compares():
    plain = trace("validation-walks")
    forged = replace(plain, states=[state | {"ids": frozenset()} for state in plain.states])
    (mismatch,) = replay_traces([forged], Variant(variables={"ids": lambda run: set()})).mismatches
    assert mismatch.field == "ids"


def test_only_a_users_own_property_is_taken_from_the_trace():
    plain = trace("validation-walks")
    mine, ours = (
        replace(plain, origin=structs.replace(plain.origin, violates=one)) for one in ("Mine", "Serializable")
    )
    assert [fork.violates for fork in replay_traces([mine]).forks] == ["Mine"]
    assert [mismatch.field for mismatch in replay_traces([ours]).mismatches] == ["Serializable"]


FROZEN = api.Key("kv", "", b"frozen")


class Freezing(Rules):
    def check_reads(self, transaction, view):
        if view.current(FROZEN).value:
            return api.Failure(api.Code.INVALID_WRITESET, api.Malformed("frozen"))
        return super().check_reads(transaction, view)


class FreezingAndSayingSo(Freezing):
    def footprint_of(self, transaction, codec):
        right = super().footprint_of(transaction, codec)
        return structs.replace(right, consulted={*right.consulted, FROZEN}, keys={*right.keys, FROZEN})


def code_under(rules, engine="serial"):
    chain = api.Chain({"kv": {"frozen": "yes"}}, variant=Variant(rules=rules), engine=engine)
    return chain.commit([chain.transaction("kv", writes={"a": "1"})])[0].code


@pytest.mark.parametrize("engine", ["pipelined", "sparse"])
def test_a_key_outside_the_footprint_is_not_taken_for_absent(engine):
    assert code_under(Freezing) == code_under(FreezingAndSayingSo, engine) == api.Code.INVALID_WRITESET
    with pytest.raises(LookupError, match="asks for kv/frozen"):
        code_under(Freezing, engine)


def test_a_result_of_the_wrong_type_is_no_verdict():
    with pytest.raises(TypeError, match=r"Mine\.check_reads returned False"):
        code_under(type("Mine", (Rules,), {"check_reads": lambda *_: False}))


def test_a_hook_that_the_order_of_bases_hides_is_refused():
    with pytest.raises(InputError, match="List Rules last"):
        Variant(rules=type("Late", (Rules, type("Mixin", (), {"check_reads": lambda *_: None})), {}))
