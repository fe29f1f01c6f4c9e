"""Traces are standard ITF, the same for the same seed, and the shipped ones are fresh."""

import json

import itf_py
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eovkit.checking.files import TRACES
from eovkit.checking.itf import from_json, to_json
from eovkit.checking.states import declared_types, typed
from eovkit.checking.values import Map, Record, Tup, format_value, parse_value

SHIPPED = TRACES / "itf"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.live
def test_the_shipped_traces_are_what_the_specs_give_today(eovkit, tmp_path):
    assert eovkit("traces", "--out", tmp_path, "--count", 1).status == 0
    fresh, shipped = contents(tmp_path), contents(SHIPPED)
    stale = sorted(name for name in fresh.keys() | shipped.keys() if fresh.get(name) != shipped.get(name))
    assert not stale, "run `make traces`"


def test_another_seed_gives_other_walks(eovkit, tmp_path):
    run = eovkit("traces", "pipeline-walks", "--out", tmp_path, "--count", 2, "--seed", 1, "--json")
    assert run.json["traces"] == 2
    assert not set(contents(tmp_path).values()) & set(contents(SHIPPED).values())


def test_an_independent_reader_takes_the_shipped_traces():
    document = json.loads((SHIPPED / "h7b-results-by-id.itf.json").read_bytes())
    trace = itf_py.trace_from_json(document)
    assert trace.loop == len(trace.states) - 1
    assert trace.states[-1].values["results"][1, 0].code == "DUPLICATE_TXID"
    assert trace.states[0].values["dirty"] == {}
    assert trace.states[1].values["waiting"] == {(1, 0)}


def test_every_variable_is_typed_and_no_integer_is_bare():
    def refuse(number):
        raise AssertionError(f"the bare number {number}")

    for path in SHIPPED.iterdir():
        document = json.loads(path.read_bytes())
        assert list(document["#meta"]["varTypes"]) == document["vars"]
        values = [state[name] for state in document["states"] for name in document["vars"]]
        json.loads(json.dumps(values), parse_int=refuse)


plain = (
    st.booleans() | st.integers() | st.text(st.characters(codec="utf-8", min_codepoint=9, exclude_characters="\v"))
)
values = st.recursive(
    plain,
    lambda inner: (
        st.lists(inner).map(tuple)
        | st.frozensets(inner)
        | st.dictionaries(st.sampled_from(["a", "b_2", "TRUE1"]), inner, min_size=1).map(Record)
        | st.dictionaries(st.tuples(inner), inner, min_size=1).map(Map)
    ),
    max_leaves=10,
)


@given(values)
def test_a_value_survives_both_notations(value):
    assert parse_value(format_value(value)) == value
    assert from_json(json.loads(json.dumps(to_json(value)))) == value


def test_tlcs_other_spellings_of_a_value_are_read():
    assert parse_value("<< -1..1, {}, << >>, n1 >>") == (frozenset({-1, 0, 1}), frozenset(), (), "n1")


@pytest.mark.parametrize("text", ["", "<<1", "{1 2}", "1 2", "[a |-> ]", "?"])
def test_text_that_is_no_tla_value_is_refused(text):
    with pytest.raises(ValueError, match=r"expected|too soon"):
        parse_value(text)


def test_the_declared_type_tells_sequences_tuples_and_functions_apart():
    source = r"""(* @typeAlias: pair = <<Int, Int>>; *)
        \* @type: { s: Seq(Int), t: $pair, f: Int -> Set($pair) };
        x,
        \* @type: $undefined;
        y"""
    types = declared_types([source], ["x", "y", "z"])
    assert {name: str(type) for name, type in types.items()} == {
        "x": "{ s: Seq(Int), t: <<Int, Int>>, f: Int -> Set(<<Int, Int>>) }"
    }
    value = typed(parse_value("[s |-> <<1, 2>>, t |-> <<1, 2>>, f |-> <<{}>>]"), types["x"])
    assert {name: type(field) for name, field in value.items()} == {"s": tuple, "t": Tup, "f": Map}
