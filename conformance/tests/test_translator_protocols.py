"""The prover must give the protocol modules the meaning that TLC gives them.

TLC works out the successors of states from the shipped traces, and some operators' values in those states. The
translator must agree in two ways. Given a state's values, it must work out the same. Given unknown variables, as
in a proof, and that they equal the state, the solver must allow TLC's answer and no changed one.
"""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import pytest

from eovkit.checking.files import TRACES
from eovkit.checking.itf import read_trace
from eovkit.checking.smt import operators, symbolic, translator
from eovkit.checking.smt.obligations import Prover
from eovkit.checking.smt.steps import steps_of
from eovkit.checking.smt.symbolic import Set, equal, interval, listed
from eovkit.checking.smt.terms import all_of, any_of, constant, negation, value_of, variable
from eovkit.checking.smt.translator import TOP, Translator
from eovkit.checking.syntax import STATE, TEMPORAL, level_of, name_of
from eovkit.checking.values import Map, Record, format_value
from translated import answer_to, is_exact, literal, plain, states_from_tlc, theorem_in, write_module


class Area(NamedTuple):
    modules: str
    """Those whose every definition must be tried. The first has Init and Next."""
    variables: str
    traces: str
    questions: list[str]
    constants: dict
    solved: str
    """The actions that the solver gets. The others are tried on known states alone."""
    actions: str = "Next"


def envelope(id, size, *members):
    return Record(id=id, size=size, members=frozenset(members), sequence=1 if members else 0)


THREE = frozenset(["n1", "n2", "n3"])
NAMESPACES = ("_lifecycle", "cc", "dd", "ee")
FIRST = 0
"""The number of the sample whose successors are the first states."""
QUICK = ("validation", "pipeline")
AREAS = {
    "validation": Area(
        "Validation Submission Rules Ledger Values Policies",
        "genesis chain batch codes state ids",
        "validation-private-0000 validation-gates-0000 validation-observed-0000 lost-update unseen-inserts",
        [
            "TypeOK",
            "vars = vars",
            "\\A b \\in DOMAIN chain : \\A i \\in DOMAIN chain[b] :\n"
            '    KeysRead(chain[b][i], "get") \\subseteq DOMAIN state',
            "\\A i \\in DOMAIN batch : \\A r \\in DOMAIN batch[i].reads :\n"
            '    ReadCode(batch[i].reads[r], FirstView(state, ids)) = "VALID"',
            "\\A b \\in DOMAIN chain : Updated(state, Updates(chain[b][1], <<b, 0>>, genesis)) = state",
            "\\E key \\in DOMAIN state : Precedes(Only(state, {key})[key].version, <<1, 0>>)",
            'LET leaf == <<[kind |-> "leaf", needed |-> 0, msp |-> "Org1", role |-> "member"]>>\n'
            '    signed == <<[signer |-> "a", msp |-> "Org1", role |-> "peer", verifies |-> ids # {}]>>\n'
            'IN Greedy!QuorumIsMet("MAJORITY", <<leaf, leaf, <<>>>>, signed)',
        ],
        {"Namespaces": NAMESPACES},
        "Init Endorse Cut Commit",
    ),
    "pipeline": Area(
        "Pipeline Dependencies",
        "genesis chain batch codes state ids cursor waiting edges jobs dirty notes results",
        "pipeline-private-0000 pipeline-cases-0000 leaked-tombstones self-edge without-pw",
        [
            "TypeOK",
            "vars = vars",
            "EdgesPointBack",
            "NothingLeftBehind",
            'InTurn(<<"ReadDirty", "ReadStore">>, Empty, jobs)',
            "\\A p \\in DOMAIN jobs :\n"
            "    LookAlike(Tx(p), ViewOf(p),\n"
            "              SerialView([codes |-> codes, state |-> state, ids |-> ids], chain[p[1]], p[2]))",
        ],
        {"Namespaces": NAMESPACES, "Workers": 2, "Window": 3},
        "Init Extract Claim ReadDirty ReadStore Apply Remove Commit CleanUp",
    ),
    "commit": Area(
        "Deferral SparsePeer Votes Filters",
        "genesis chain batch codes state ids peers network",
        "commit-cases-0000 commit-private-0000 h8g-late-commits-reordered h8f-query-past-deferred",
        ["TypeOK", "vars = vars", "SerialCodes", "WholeState", "QueriesSeeAPrefix", "NothingLeftBehind"],
        {"Namespaces": NAMESPACES, "Listed": Map(p1=frozenset(["cc"]), p2=frozenset(["dd"])), "CatchAll": "p2"},
        "Init Deliver Decide Assemble",
    ),
    "ordering": Area(
        "Ordering RaftNode Blocks",
        "nodes network submitted",
        "ordering-scenarios-0000 snapshot-before-blocks block-stored-twice unstopped-timer cut-past-config "
        "forgotten-vote commit-by-counting",
        [
            *("TypeOK", "vars = vars", "ElectionSafety", "LogMatching", "CommittedOnAMajority"),
            *("OneChangeAtATime", "SnapshotsAreBacked", "LeaderCompleteness"),
        ],
        {"Nodes": THREE, "Founders": THREE, "MaxCount": 2, "PreferredSize": 3, "AbsoluteSize": 4}
        | {"Envelopes": frozenset([envelope(1, 1), envelope(2, 4), envelope(3, 1, "n1", "n2")])}
        | {"MaxUnstored": 2, "MaxEntries": 2},
        "Init Timeout Stand TellTerm StepDown Restart RequestVote Lead SendSnapshot SendHeartbeat "
        "SendEntries Lose CompactUpTo Submit CommitUpTo",
        "Next \\/ (\\E m \\in network : Receive(m) \\/ ReceiveCopy(m)) \\/ \\E n \\in Nodes :\n"
        "    Campaign(n) \\/ AdvanceCommit(n) \\/ Compact(n)\n"
        "    \\/ \\E peer \\in Nodes : Replicate(n, peer) \\/ CatchUp(n, peer, 1)",
    ),
}


def samples_of(traces):
    """The last state of each, and the last before each kind of step in the first two traces that have it."""
    by_kind = defaultdict(dict)
    for trace in traces:
        for state, after in pairwise(trace.states):
            step = after["action"]
            by_kind[step["name"], *[one["kind"] for one in step.get("message", ())]][trace.name] = state
        yield trace.states[-1]
    for by_trace in by_kind.values():
        yield from islice(by_trace.values(), 2)


class Oracle:
    def __init__(self, area, folder):
        self.area, self.variables = area, area.variables.split()
        traces = [read_trace(TRACES / "itf" / f"{name}.itf.json") for name in area.traces.split()]
        states = (Record((name, one[name]) for name in self.variables) for one in samples_of(traces))
        self.samples = dict(enumerate(sorted(dict.fromkeys(states), key=lambda one: len(format_value(one))), 1))
        self.constants = dict(area.constants)
        if "chain" in (last := traces[0].states[-1]):
            self.constants["Requests"] = frozenset(last["chain"][-1][-1:])
            self.constants["Starts"] = frozenset([Record(genesis=last["genesis"], chain=last["chain"][:1])])
        self.questions = [f"Question{n}" for n in range(len(area.questions))]
        write_module(folder, self.text())
        states = states_from_tlc(folder, replace={name: f"Given{name}" for name in self.constants})
        self.answers = {state["sample"]: state["answers"] for state in states if state["answers"]}
        self.successors = defaultdict(dict)
        for state in (state for state in states if not state["answers"]):
            own = {name: state[name] for name in self.variables}
            self.successors[state["sample"]][plain(own)] = own
        self.spec = Prover(theorem_in(folder, conjuncts=("Question0",))).spec

    def text(self):
        lines = [
            f"EXTENDS {self.area.modules.split()[0]}",
            "VARIABLES sample, answers",
            f"Actions == {self.area.actions}",
        ]
        lines += [f"Given{name} == {format_value(value)}" for name, value in self.constants.items()]
        lines += [f"{name} ==\n{text}" for name, text in zip(self.questions, self.area.questions, strict=True)]
        lines += ["OracleInit == (Init /\\ sample = 0 /\\ answers = <<>>)"]
        for number, sample in self.samples.items():
            values = "".join(f" /\\ {name} = {format_value(value)}" for name, value in sample.items())
            lines += [f"  \\/ (sample = {number}{values} /\\ answers = <<{', '.join(self.questions)}>>)"]
        return "\n".join(
            [*lines, "OracleNext == answers # <<>> /\\ Actions /\\ answers' = <<>> /\\ sample' = sample"]
        )

    def steps(self, spec, name):
        """Each with its name, less the number that keeps it apart, and the state that it leads to."""
        for label, step in steps_of(spec, name, is_first=name == "Init"):
            after = values_in(step.translator, is_primed=name != "Init")
            yield re.sub(r"\.\d+$", "", label), step, {one: after[one] for one in self.variables}

    def given(self, number):
        return literal(Record(self.constants | self.samples.get(number, {})))

    def worked_out(self, number, patch):
        """Each step's name and next state, and the answers, when the translator is given a sample's values."""
        given, real_unknown = self.given(number), translator.unknown

        def unknown(type_, name, key, *arguments):
            return given[name] if key is False else real_unknown(type_, name, key, *arguments)

        with patch.context() as patch:
            patch.setattr(translator, "unknown", unknown)
            patch.setattr(Translator, "bindings", one_by_one)
            patch.setattr(symbolic, "interval", written_out)
            patch.setattr(operators, "interval", written_out)
            steps = self.steps(self.spec, "Init" if number == FIRST else "Actions")
            taken = [(label, plain(after)) for label, step, after in steps if plain(all_of(step.guards))]
            now, questions = Translator(self.spec, STATE), self.questions * (number != FIRST)
            return taken, tuple(plain(now.value(self.spec.syntax.formula(one), TOP)) for one in questions)

    def as_in_a_proof(self):
        """Proofs leave these closed, since they take long to write out. Known states try what is in them."""
        closed = filter(None, map(self.spec.syntax.named.get, ["PassesGate", "ValidateBlock", "SerialLedger"]))
        return replace(self.spec, opaque={one: self.spec.types.required(one) for one in closed})

    def is_sample(self, number, reader):
        """That the unknown constants and variables that a translator has read are those of a sample."""
        read = values_in(reader, is_primed=False)
        return all_of(equal(read[name], value) for name, value in self.given(number).items() if name in read)


def values_in(reader, is_primed):
    return {name_of(symbol): value for symbol, value in reader.states[is_primed].items()}


def one_by_one(self, node, scope, real=Translator.bindings):
    """A variable, though unused, makes each member that an action draws a step of its own."""
    names, tuples = real(self, node, scope)
    if self.primitive(node) != "$BoundedExists":
        return names, tuples
    return names, Set(
        lambda: [one._replace(variables=(*one.variables, variable("Int"))) for one in tuples.members()]
    )


def written_out(low, high):
    """The translator leaves even 1..2 to the solver."""
    whole, ends = interval(low, high), [value_of(low), value_of(high)]
    return whole if None in ends else Set(listed(map(constant, range(ends[0], ends[1] + 1))).members, whole.has)


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.live if name in QUICK else pytest.mark.long) for name in AREAS],
)
def oracle(request, tmp_path_factory):
    return Oracle(AREAS[request.param], tmp_path_factory.mktemp("oracle"))


def is_translated(symbol):
    """The prover has no temporal operators and no ENABLED, and the aliases are there for their comments."""
    return level_of(symbol) < TEMPORAL and not re.search(r"_aliases|^NeverStuck|^NeverBlocked|!", name_of(symbol))


def test_every_definition_gives_tlcs_successors_and_values_on_known_states(oracle, monkeypatch):
    entered, real = {"Init", "Next"}, Translator.entered

    def noted(self, definition, *rest):
        entered.add(name_of(definition).rpartition("!")[2])
        return real(self, definition, *rest)

    monkeypatch.setattr(Translator, "entered", noted)
    for number in (FIRST, *oracle.samples):
        steps, answers = oracle.worked_out(number, monkeypatch)
        assert {after for _, after in steps} == oracle.successors[number].keys(), number
        assert answers == oracle.answers.get(number, ()), number
    syntax, modules = oracle.spec.syntax, oracle.area.modules.split()
    defined = [
        syntax.declared(one) for name in modules for one in syntax.modules[name].iter("UserDefinedOpKindRef")
    ]
    own = [one for one in defined if one.findtext("location/filename") in modules and is_translated(one)]
    assert len(own) > 40
    assert " ".join(sorted(set(map(name_of, own)) - entered)) == ""


def test_the_solver_allows_tlcs_steps_and_no_changed_ones(oracle, monkeypatch):
    spec, ways = oracle.as_in_a_proof(), defaultdict(list)
    for label, step, after in [*oracle.steps(spec, "Init"), *oracle.steps(spec, "Next")]:
        ways[label].append((step, after))

    untried, outcomes = set(oracle.area.solved.split()), {}
    for number in (FIRST, *oracle.samples):
        for label, key in oracle.worked_out(number, monkeypatch)[0] if untried else ():
            if label in untried and (true := oracle.successors[number][key]) != oracle.samples.get(number):
                untried.remove(label)
                outcomes[label] = solved(oracle, number, true, ways[label])
    assert untried == set()
    assert {
        label for label, (true, changed) in outcomes.items() if true == "unsat" or changed - {"unsat"}
    } == set()


def solved(oracle, number, true, ways):
    """The solver's answer on whether these ways lead from a sample to a true successor, and to changed ones."""

    def answer(holds):
        each = (
            all_of([*one.guards, holds(after), oracle.is_sample(number, one.translator)]) for one, after in ways
        )
        return answer_to(any_of(each))

    def is_state(state, names):
        return lambda after: all_of(equal(after[name], literal(state[name])) for name in names)

    successors = oracle.successors[number]
    exact = [name for name in true if all(is_exact(is_state(true, [name])(after)) for _, after in ways)]
    if all(is_exact(*step.guards) for step, _ in ways):
        # Any state at all that TLC does not reach.
        changes = [lambda after: negation(any_of(is_state(one, exact)(after) for one in successors.values()))]
    else:
        undone = [true | {name: oracle.samples[number][name]} for name in exact]
        changes = [is_state(one, exact) for one in undone if plain(one) not in successors]
    return answer(is_state(true, true)), set(map(answer, changes))


def test_the_solver_allows_tlcs_value_of_each_question_and_no_changed_one(oracle):
    spec = oracle.as_in_a_proof()
    for place, question in enumerate(oracle.questions):
        now = Translator(spec, STATE)
        formula = now.formula(spec.syntax.formula(question), TOP)
        # The largest state in which it is true, and the largest in which it is false.
        for answer, number in {oracle.answers[number][place]: number for number in oracle.samples}.items():
            given, claim = oracle.is_sample(number, now), formula if answer else negation(formula)
            assert answer_to(given, claim) != "unsat", (question, number)
            assert not is_exact(claim) or answer_to(given, negation(claim), effort=10) == "unsat", (
                question,
                number,
            )
