"""The edges that cases reach: large numbers, long lists and near-equal names.

An edge case is a shipped vector after a *stretch*: a change that cannot alter its verdicts, such as a shift of
its block numbers. So its expected result is still the vector's own, with the same change made to it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from random import Random
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

MOST_EXACT = 2**53 - 1
"""The largest integer that JSON carries exactly in any language."""
LONGEST = 4096

Edge = TypeVar("Edge")
Item = TypeVar("Item")
Halves: TypeAlias = tuple[Any, Any]
"""A case's `given` and `expected`."""


@dataclass(frozen=True)
class Stretch(Generic[Edge]):
    """One way in which a profile's cases grow. A default run has a case for each of its `edges`."""

    name: str
    about: str
    edges: Sequence[Edge]
    """The smallest first, so that the first failure shows where the trouble begins."""
    apply: Callable[[Any, Any, Edge, Random], Halves | None]
    """From a vector's two halves. None if that vector has nothing that a mistake at this edge would change."""


def powers(most: int) -> list[int]:
    """Of two and of ten."""
    return sorted({base**n for base in (2, 10) for n in range(1, most.bit_length()) if base**n <= most})


def numbers(most: int = MOST_EXACT, least: int = 0) -> list[int]:
    """Both ends, and each power on the way with the number on either side of it."""
    near = {power + step for power in powers(most) for step in (-1, 0, 1)}
    return sorted(number for number in {least, most, *near} if least <= number <= most)


def sizes(longest: int = LONGEST) -> list[int]:
    """Those that pages, batches, caches and windows tend to have."""
    return sorted({*powers(longest), *(size for size in (20, 50, 200, 250, 500, 2000) if size <= longest)})


class Place(NamedTuple):
    """Where in a long list the one element that matters stands."""

    before: int
    after: int

    def __str__(self) -> str:
        return f"{self.before + 1}-of-{self.before + 1 + self.after}"


def places(longest: int = LONGEST) -> list[Place]:
    """For each size: the last of that many, just past them, and with that many after it."""
    return [one for size in sizes(longest) for one in (Place(size - 1, 1), Place(size, 0), Place(0, size))]


class Pair(NamedTuple):
    """Two different names that some program takes for one, or puts in the wrong order."""

    kind: str
    first: str
    second: str
    """The later of the two, by their UTF-8 bytes."""

    def __str__(self) -> str:
        return self.kind


def name_pairs(is_legal: Callable[[str], object] = bool, longest: int = LONGEST) -> list[Pair]:
    """Those of which Fabric allows both, for some kind of name."""
    pairs = {
        "prefix": ("a", "aa"),
        "letter-case": ("a", "A"),
        "dash-or-underscore": ("a-b", "a_b"),
        "with-a-dash": ("a-b", "ab"),
        "leading-zero": ("01", "1"),
        "numeric-order": ("9", "10"),
        "one-float": (str(2**53), str(2**53 + 1)),
        "trailing-space": ("a", "a "),
        "leading-space": ("a", " a"),
        "trailing-newline": ("a", "a\n"),
        "trailing-nul": ("a", "a\0"),
        "cut-at-nul": ("a\0b", "a\0c"),
        "composite": ("\0a\0b\0", "\0ab\0"),
        "percent-escape": ("a/b", "a%2Fb"),
        "wildcard": ("a%", "ab"),
        "backslash": ('a"', 'a\\"'),
        "composed": ("\u00e9", "e\u0301"),
        "compatible": ("\ufb01", "fi"),
        "case-folded": ("\u00df", "ss"),
        "byte-order-mark": ("a", "\ufeffa"),
        "signed-bytes": ("\x7f", "\x80"),
        "low-byte": ("a", "\u0161"),
        "beyond-latin-1": ("\u00ff", "\u0100"),
        "utf-16-order": ("\uff5e", "\U0001f600"),
        "one-high-surrogate": ("\U0001f600", "\U0001f601"),
        "replacement": ("\ufffd", "\uffff"),
        "lowest": ("\0", "\x01"),
        "highest": ("\U0010ffff", "\U0010ffff\U0010ffff"),
        "one-hash-code": ("Aa", "BB"),
        "one-crc-32": ("plumless", "buckeroo"),
        "one-fnv-1a": ("costarring", "liquid"),
        "anagram": ("ab", "ba"),
        "same-ends": tuple(letter.center(longest + 1, "k") for letter in "ab"),
        "object-fields": ("__proto__", "constructor"),
        "null": ("null", "NULL"),
    } | {f"cut-at-{size}": ("k" * size + "a", "k" * size + "b") for size in sizes(longest)}
    return [Pair(kind, *sorted(pair)) for kind, pair in pairs.items() if all(map(is_legal, pair))]


# Large cases must shrink in few tries, and print in few lines

SHORT = 24
"""A list or a name up to this length is shrunk item by item, and printed whole."""


def thinned(items: Sequence[Item]) -> Iterator[tuple[Item, ...]]:
    """A long sequence without a half, a quarter and so on: each from its end, its start and its middle."""
    step = len(items)
    while step := step // 2:
        for start in dict.fromkeys((len(items) - step, 0, (len(items) - step) // 2)):
            yield (*items[:start], *items[start + step :])


def abridged(texts: Iterable[str]) -> list[str]:
    """Of a run that differs only in its numbers, the first and the last. Of a list still long, its two ends."""
    runs = [list(run) for _, run in groupby(texts, lambda text: re.sub(r"\d+", "", text))]
    if sum(map(len, runs)) <= SHORT:
        return [text for run in runs for text in run]
    if len(runs) > SHORT:
        first, hidden, last = runs[: SHORT // 3], runs[SHORT // 3 : -SHORT // 3], runs[-SHORT // 3 :]
        runs = [*first, [f"({sum(map(len, hidden)):,} more)"], *last]
    ends = (run if len(run) <= 3 else [run[0], f"({len(run) - 2:,} more like it)", run[-1]] for run in runs)
    return [text for run in ends for text in run]


def name_text(name: str, quoted: bool = False) -> str:
    """Quoted and escaped unless it is plain, so that near-equal names look different. A long run is counted."""
    text = name if re.fullmatch(r"[!-~]*", name) and not quoted else ascii(name)
    return re.sub(
        rf"(\\u....|.)\1{{{SHORT},}}", lambda run: f"({run[1]} {len(run[0]) // len(run[1]):,} times)", text
    )
