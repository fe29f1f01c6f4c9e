"""The tests of a user's state store. docs/reference/stores.md states the duties that they check.

Each test commits to the store and to a plain dict, and compares all that the two can be asked.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import count, islice, pairwise, product
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from msgspec import Struct

from eovkit.checking.files import LEDGER
from eovkit.drivers.user_code import OpenStore, discarded_afterwards, load_store, module_in, modules_around, placed
from eovkit.forensics.audit import audit_ledger
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import ABSENT, CONFIG_KEY, MAX_BLOCK, Entry, Key, KeyRange, Position, require_store

Commit = tuple[dict[Key, Entry], dict[str, Position]]

_ODD_NAMES = (
    *(b"", b"a", b"A", b"a ", b"a\0", b"a\0b", b"a/b", b"ab", b"a_", b"a%", b"'\";--", b"_id", b"10", b"9", b"09"),
    *(b"\0", b"\0a\0", b"\xff", b"\xff\xff", b"\x80", b"k" * 5000, b"k" * 5000 + b"1"),
    *(text.encode() for text in ("\u00e9", "e\u0301", "\uffff", "\U0010ffff")),
)
_ODD_SECTIONS = (
    ("a", ""),
    ("A", ""),
    ("a", "b"),
    ("a", "B"),
    ("ab", ""),
    ("a-b", ""),
    ("a_b", ""),
    ("_lifecycle", ""),
)
_LONG_SECTIONS = (("n" * 100 + "1", ""), ("n" * 100 + "2", ""), ("a", "c" * 100 + "1"), ("a", "c" * 100 + "2"))
_KILLS, _KEYS_IN_A_KILLED_BLOCK, _LONG_RANGE, _MANY_IDS = 8, 300, 2500, 20_000


class StoreReport(Struct, frozen=True):
    conforms: bool
    passed: list[str]
    failed: dict[str, str]
    """For each test that failed, the first wrong answer."""


class WrongAnswer(Exception):
    pass


def check_store(store: OpenStore | str, *, seed: int = 0) -> StoreReport:
    """`store` opens one, given a folder. It must stand at the top of a module, or be given as MODULE:NAME."""
    failures = dict(failures_of(store, seed))
    failed = {test: failure for test, failure in failures.items() if failure}
    return StoreReport(not failed, [test for test in failures if test not in failed], failed)


def failures_of(store: OpenStore | str, seed: int) -> Iterator[tuple[str, str]]:
    name = store if isinstance(store, str) else f"{store.__module__}:{getattr(store, '__qualname__', '')}"
    if name.startswith("__main__:") or "<" in name:
        raise InputError(
            "one test opens the store in another process, so define it at the top of a module of its own"
        )
    opener, own_code = load_store(name), modules_around([module_in(name)])
    tests = [*TESTS]
    for test in tests:
        with scratch_for(opener) as folder:
            try:
                with closing(Trial(name, opener, folder, Random(seed))) as trial:
                    if test is TESTS[0] and hasattr(trial.store, "snapshot"):
                        tests.append(snapshots_stand_still)
                    test(trial)
                failure = ""
            except WrongAnswer as wrong:
                failure = str(wrong)
            except Exception as error:  # the user's store may raise anything
                failure = placed(error, own_code) or f"{type(error).__name__}: {error}"
        yield test.__name__.replace("_", " "), failure


@contextmanager
def scratch_for(opener: OpenStore) -> Iterator[Path]:
    with TemporaryDirectory(prefix="eovkit-") as folder, discarded_afterwards(opener, Path(folder)) as root:
        yield root


class Trial:
    """A new store, and what it should hold."""

    def __init__(self, name: str, opener: OpenStore, folder: Path, random: Random) -> None:
        self.name, self.opener, self.folder, self.random = name, opener, folder, random
        self.commits: list[Commit] = []
        require_store(store := opener(folder))
        self.store = store

    @property
    def height(self) -> int:
        return len(self.commits)

    def close(self) -> None:
        if close := getattr(self.store, "close", None):
            close()

    def put(self, values: Mapping[Key, bytes], ids: Iterable[str] = (), policy: bytes = b"") -> None:
        entries = {
            key: Entry(Position(self.height, n), value, policy) for n, (key, value) in enumerate(values.items())
        }
        self.commit(entries, {tx_id: Position(self.height, slot) for slot, tx_id in enumerate(ids)})

    def commit(self, updates: dict[Key, Entry], ids: dict[str, Position]) -> None:
        self.commits.append((dict(updates), dict(ids)))
        self.store.commit(updates, ids)
        self.expect("what the caller gave to commit()", (updates, ids), self.commits[-1])
        # A caller may use these again.
        updates.clear()
        ids.clear()
        self.compare()

    def compare(self, height: int | None = None) -> None:
        """With the first so many commits. Keys and ids of later ones must be absent."""
        height = self.height if height is None else height
        self.expect("height", self.store.height, height)
        written = {key: entry for updates, _ in self.commits[:height] for key, entry in updates.items()}
        held = {
            key: entry for key, entry in sorted(written.items()) if entry.value and entry.seen_from(height).value
        }
        keys = sorted({Key("a", "", b"never written"), *(key for updates, _ in self.commits for key in updates)})
        for key in keys:
            self.expect(f"get({key!r:.150})", self.store.get(key), held.get(key, ABSENT))
        used = {tx_id: at for _, ids in reversed(self.commits[:height]) for tx_id, at in ids.items()}
        for tx_id in ["never used", *(tx_id for _, ids in self.commits for tx_id in ids)]:
            self.expect(f"first_use({tx_id!r:.100})", self.store.first_use(tx_id), used.get(tx_id))
        for namespace in sorted({key.namespace for key in keys if key != CONFIG_KEY}):
            public = [key for key in keys if key[:2] == (namespace, "")]
            bounds = [Key(namespace, "", b""), *self.random.sample(public, min(len(public), 12))]
            to_the_end = product(bounds[:3], [Key(namespace, "\0", b"")])
            for start, end in [*to_the_end, *pairwise(sorted(bounds)), (bounds[-1], bounds[-1])]:
                found, due = (
                    list(self.store.scan(KeyRange(start, end))),
                    [r for r in held.items() if start <= r[0] < end],
                )
                for place, rows in enumerate(zip([*found, None], [*due, None], strict=False), 1):
                    if rows[0] != rows[1]:
                        self.expect(f"row {place} of the scan from {start!r:.100} to {end!r:.100}", *rows)

    def expect(self, question: str, found: object, due: object) -> None:
        if found != due or (isinstance(found, Entry) and repr(found) != repr(due)):
            raise WrongAnswer(
                f"after {self.height} commits, {question} is {found!r:.300}, and should be {due!r:.300}"
            )

    def reopen(self) -> None:
        """A peer validates again the blocks that its store lacks, so an earlier state will do."""
        self.store = self.opener(self.folder)
        self.compare(min(self.store.height, self.height))


def key(name: bytes) -> Key:
    return Key("a", "", name)


def puts_and_deletes(trial: Trial) -> None:
    trial.compare()
    trial.put({key(b"x"): b"1", key(b"y"): b"2", CONFIG_KEY: b"config"}, policy=b"policy")
    trial.put({key(b"x"): b"1"})
    trial.put({key(b"y"): b"", key(b"z"): b""})
    trial.put({})
    trial.put({key(b"y"): b"3", CONFIG_KEY: b"another"}, policy=b"\0\xff")


def transaction_ids(trial: Trial) -> None:
    trial.put({}, ["a", "", "a\0b", "a ", "'\";--", "\u00e9", "i" * 5000])
    trial.put({}, map(str, range(_MANY_IDS)))
    trial.put({key(b"x"): b"1"}, ["A", "b", "a", "", "a\0c", "i" * 5001])


def odd_keys(trial: Trial) -> None:
    keys = [Key(one, part, name) for (one, part), name in product(_ODD_SECTIONS + _LONG_SECTIONS, _ODD_NAMES)]
    trial.put({one: b"%d" % number for number, one in enumerate(keys)})
    trial.put(dict.fromkeys(keys[::2], b""))


def odd_and_large_values(trial: Trial) -> None:
    values = (
        b"\0",
        b" x ",
        b"\xff\xfe",
        b"007",
        b'{"b": 1.0,  "a": null, "_id": 1}',
        trial.random.randbytes(2**21),
    )
    trial.put({key(b"%d" % number): value for number, value in enumerate(values)})
    late = Position(2**32 + 1, 2**16 + 1)
    trial.commit(
        {key(b"0"): Entry(late, b"v"), Key("a", "b", b"0"): Entry(late, b"v", b"", MAX_BLOCK)}, {"late": late}
    )


def private_data_expires(trial: Trial) -> None:
    private = [Key("a", "b", b"%d" % last) for last in range(4)]
    trial.commit({one: Entry(Position(0, 0), b"v", b"", last) for last, one in enumerate(private)}, {})
    trial.commit({private[2]: Entry(Position(1, 0), b"w", b"", 4), private[1]: Entry(Position(1, 1), b"w")}, {})
    for _ in range(4):
        trial.put({})


def long_ranges(trial: Trial) -> None:
    trial.put({key(b"%d" % number): b"v" for number in range(_LONG_RANGE)})
    # A contract may open several scans at once, and leave each at any point.
    whole = KeyRange(key(b""), Key("a", "\0", b""))
    pairs = zip(trial.store.scan(whole), trial.store.scan(whole), strict=False)
    rows = [(one[0], other[0], trial.store.get(one[0]).value) for one, other in islice(pairs, 300)]
    due = [(one, one, b"v") for one in sorted(trial.commits[0][0])[:300]]
    trial.expect("what two scans and a get give in turns", rows, due)
    # A commit may delete and insert keys under an open scan, which must still give each of the others.
    rows_left = iter(trial.store.scan(whole))
    seen = [row[0] for row in islice(rows_left, 1)]
    changes = {key(b"%d" % number): b"" for number in range(5, _LONG_RANGE, 7)} | {
        key(b"/"): b"v",
        key(b"5x"): b"v",
    }
    trial.put(changes)
    steady = [one for one in (*seen, *(row[0] for row in rows_left)) if one not in changes]
    trial.expect(
        "what a scan from before the commit gives", steady, sorted(trial.commits[0][0].keys() - changes.keys())
    )


def random_commits(trial: Trial) -> None:
    random = trial.random
    keys = [Key(*random.choice(_ODD_SECTIONS[:3]), random.choice(_ODD_NAMES)) for _ in range(30)]
    for _ in range(25):
        values = {one: random.randbytes(random.choice([0, 1, 8])) for one in random.choices(keys, k=6)}
        trial.put(values, {str(random.randrange(40)): None for _ in range(3)}, random.choice([b"", b"policy"]))


def reads_beside_commits(trial: Trial) -> None:
    """On other threads. A key that a commit changes may be seen before or after, and any other as it is."""
    keys = [key(b"%03d" % number) for number in range(200)]
    steady, changing = keys[::2], keys[1::2]
    trial.put(dict.fromkeys(keys, b"0"), ["first"])

    def commit_all() -> None:
        for number in range(1, 60):
            updates = dict.fromkeys(changing, Entry(Position(number, 0), b"%d" % number))
            trial.commits.append((updates, {}))
            trial.store.commit(updates, {})
            for one, entry in updates.items():
                trial.expect(f"beside other threads' reads, get({one!r})", trial.store.get(one), entry)

    def read() -> None:
        rows = list(trial.store.scan(KeyRange(key(b""), key(b"z"))))
        trial.expect("the list of keys that a scan gives during a commit", [row[0] for row in rows], keys)
        for one, entry in [*rows, *((one, trial.store.get(one)) for one in keys)]:
            due = b"%d" % entry.version.block if entry.version and one not in steady else b"0"
            trial.expect(f"during a commit, the value of {one} at version {entry.version}", entry.value, due)
        trial.expect("during a commit, first_use('first')", trial.store.first_use("first"), Position(0, 0))

    with switching_often(), ThreadPoolExecutor(3) as threads:
        committing = threads.submit(commit_all)
        while not committing.done():
            for reading in [threads.submit(read), threads.submit(read)]:
                reading.result()
        committing.result()
    trial.compare()


@contextmanager
def switching_often() -> Iterator[None]:
    """Otherwise a thread runs for 5 ms at a time, and few races show."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def snapshots_stand_still(trial: Trial) -> None:
    """If it has them. A peer's endorsers then rely on them alone."""
    store, snapshot = trial.store, getattr(trial.store, "snapshot")  # noqa: B009
    trial.put({key(b"x"): b"1", key(b"y"): b"1", CONFIG_KEY: b"config"}, ["id"])
    trial.commit({Key("a", "b", b"x"): Entry(Position(1, 0), b"v", b"", 2)}, {})
    with snapshot() as older:
        trial.put({key(b"x"): b"2", key(b"y"): b"", key(b"z"): b"2", CONFIG_KEY: b"another"}, ["later id"])
        with snapshot() as newer:
            trial.put({key(b"x"): b"3"})
            try:
                for height, trial.store in ((2, older), (3, newer)):
                    trial.compare(height)
            finally:
                trial.store = store


def opened_again(trial: Trial) -> None:
    puts_and_deletes(trial)
    trial.commit({Key("a", "b", b"x"): Entry(Position(5, 0), b"v", b"p", 8)}, {"id": Position(5, 0)})
    trial.put({}, ["other", "id"])
    trial.close()
    trial.reopen()
    del trial.commits[trial.store.height :]
    for _ in range(3):
        trial.put({key(b"x"): b"2"}, ["new", "id"])


def two_folders_share_nothing(trial: Trial) -> None:
    trial.put({key(b"x"): b"1"}, ["id"])
    with (
        scratch_for(trial.opener) as folder,
        closing(Trial(trial.name, trial.opener, folder, trial.random)) as other,
    ):
        other.commits = trial.commits
        other.compare(0)
        other.commits = []
        other.put({key(b"x"): b"2", key(b"y"): b"2"}, ["another id", "id"])
        trial.compare()


def killed_during_commits(trial: Trial) -> None:
    command = [sys.executable, "-P", "-m", __name__, trial.name, str(trial.folder)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    for _ in range(_KILLS):
        trial.close()
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as child:
            assert child.stdout
            heights = (int(line.split()[1]) for line in child.stdout if line.startswith(b"eovkit "))
            try:
                stamped = [(height, time.monotonic()) for height in islice(heights, 3)]
                if len(stamped) < 3:
                    raise WrongAnswer(f"a process that only commits to it ended with status {child.wait()}")
                time.sleep(trial.random.random() * (stamped[-1][1] - stamped[0][1]))
            finally:
                child.kill()
            last = max([stamped[-1][0], *heights])
        trial.commits = [*map(killed_block, range(last + 1))]
        trial.reopen()


def killed_block(number: int) -> Commit:
    names = range(number % 2, _KEYS_IN_A_KILLED_BLOCK)
    updates = {key(b"%d" % name): Entry(Position(number, name), b"%d" % number) for name in names}
    return updates, {f"{number}:{slot}": Position(number, slot) for slot in names}


def commit_until_killed(name: str, folder: str) -> None:
    store = load_store(name)(Path(folder))
    with suppress(BrokenPipeError):
        for number in count(store.height):
            store.commit(*killed_block(number))
            print("\neovkit", number + 1, flush=True)


def a_real_ledger(trial: Trial) -> None:
    report = audit_ledger(LEDGER, engine="pipelined", store=trial.store)
    if not report.agrees:
        why = report.findings[0].message if report.findings else report.unjudged
        raise WrongAnswer(f"the pipeline does not get Fabric's codes on it: {why}")


TESTS: tuple[Callable[[Trial], None], ...] = (
    puts_and_deletes,
    transaction_ids,
    private_data_expires,
    odd_and_large_values,
    odd_keys,
    opened_again,
    two_folders_share_nothing,
    random_commits,
    long_ranges,
    reads_beside_commits,
    killed_during_commits,
    a_real_ledger,
)

if __name__ == "__main__":
    commit_until_killed(*sys.argv[1:])
