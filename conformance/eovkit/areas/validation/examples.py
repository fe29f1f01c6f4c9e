"""The least that it takes to get a code: a vector, with all that is not needed taken out."""

from msgspec.structs import replace

from eovkit.areas.table import profile_named
from eovkit.areas.validation.chains import Chain, position_text
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.suite.vectors import load_vectors


def smallest_example(code: str, name: str) -> list[str]:
    """The example keeps its winner, though a version that nobody wrote would give the code as well."""
    profile = profile_named(name.partition("/")[0])
    vector = next(one for one in load_vectors(profiles=[profile.name]) if one.name == name)
    given, codes = vector.given, vector.expected.codes
    while profile.name == "envelopes" and profile.size(given) > 1:
        given = next(
            one for one in profile.smaller(given) if any(code in block for block in profile.expect(one).codes)
        )
        codes = profile.expect(given).codes
    if isinstance(given, Chain):
        named = {
            CONFIG,
            *(name for _, tx in given.transactions() for name in (*tx.names(), (LIFECYCLE, tx.contract))),
        }
        given = replace(given, state=tuple(row for row in given.state if row.name in named))
    numbered = enumerate(codes, given.first_block)
    by_place = {position_text((number, slot)): one for number, block in numbered for slot, one in enumerate(block)}
    return [
        f"{line}  ->  {by_place[place]}" if (place := line.split()[0]) in by_place else line
        for line in profile.describe(given)
    ]
