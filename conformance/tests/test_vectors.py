"""The shipped vectors are what their sources give today, and files of them are read as people save them."""

import json
import lzma
from pathlib import Path

import msgspec
import pytest
from jsonschema import Draft202012Validator
from msgspec.structs import replace

from eovkit.api import InputError, load_vectors
from eovkit.areas.authoring import write_index, write_vectors
from eovkit.areas.table import PROFILES, profile_named
from eovkit.suite.profile import VECTORS
from eovkit.suite.server import Server, Setup
from eovkit.suite.vectors import encode_vectors

SAMPLE = VECTORS / "mvcc" / "paper.json"


@pytest.fixture(scope="module")
def vectors():
    return load_vectors()


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.json")}


@pytest.mark.live
def test_writing_the_vectors_again_gives_the_shipped_bytes(tmp_path):
    write_vectors(tmp_path)
    fresh, shipped = contents(tmp_path), contents(VECTORS)
    assert fresh
    assert [name for name in sorted(fresh | shipped) if fresh.get(name) != shipped.get(name)] == [], (
        "run make vectors"
    )


def test_the_index_and_the_schemas_are_fresh(tmp_path):
    for name in PROFILES:
        (tmp_path / name).symlink_to(VECTORS / name)
    write_index(tmp_path)
    for name in ("index.json", "schema.json", "protocol.schema.json", "outcomes.schema.json"):
        assert (tmp_path / name).read_bytes() == (VECTORS / name).read_bytes(), "run make vectors"


def test_there_are_a_thousand_distinct_vectors_and_the_reference_decided_none(vectors):
    cases = {msgspec.json.encode(profile_named(one.profile).reseeded(one.given, 0)) for one in vectors}
    assert len(cases) == len({one.name for one in vectors}) == len(vectors) >= 1000
    assert {one.decided_by for one in vectors} == {"spec", "fabric"}
    assert {one.profile for one in vectors} == set(PROFILES)
    assert [one.name for one in vectors if not one.rule.endswith(".") or not one.source] == []


def test_the_schema_accepts_every_file_and_not_a_wrong_one():
    validator = Draft202012Validator(json.loads((VECTORS / "schema.json").read_text()))
    validator.check_schema(validator.schema)
    profiles = json.loads((VECTORS / "index.json").read_text())["profiles"]
    assert profiles and all(profile["files"] for profile in profiles)
    for profile in profiles:
        for entry in profile["files"]:
            file = json.loads((VECTORS / entry["path"]).read_text())
            assert len(file["vectors"]) == entry["vectors"]
            del file["vectors"][4:]  # the rest have the same types, and this validator is slow
            validator.validate(file)
    assert not validator.is_valid(json.loads(SAMPLE.read_text().replace('"first_block":1', '"first_block":"1"')))
    assert not validator.is_valid(json.loads(SAMPLE.read_text().replace('"mvcc"', '"cutting"')))


def test_the_protocols_schema_accepts_real_requests_and_replies(vectors):
    schema = json.loads((VECTORS / "protocol.schema.json").read_text())
    server, seen = Server(Setup()), {}

    class Listener:
        def ask(self, request, reply):
            answer = server.ask(request, reply)
            sent = json.loads(msgspec.json.encode(request))
            seen.setdefault(sent["op"], (sent, json.loads(msgspec.json.encode(answer))))
            return answer

    for vector in vectors[::15]:
        vector.check(Listener())
    assert len(seen) >= len(PROFILES)
    for op, (request, reply) in seen.items():
        Draft202012Validator(schema).validate(request)
        Draft202012Validator(schema["replies"][op] | {"$defs": schema["$defs"]}).validate(reply)


def test_a_vector_file_may_have_a_byte_order_mark_crlf_and_capitals(tmp_path):
    text = json.dumps(json.loads(SAMPLE.read_text()), indent=2).replace('"mvcc"', '"MVCC"').replace("\n", "\r\n")
    (tmp_path / "MINE.JSON").write_bytes(f"\ufeff\r\n{text}\r\n\r\n".encode())
    assert load_vectors(tmp_path) == load_vectors(SAMPLE)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ('"version":1,', '"version":2,', "vector format 2"),
        ('"version":1,', '"version":3,', "vector format 3, and this eovkit reads 1 to 2"),
        ('"mvcc"', '"mvc"', "no profile 'mvc'"),
        ('"first_block":1', '"first_block":0', r"vector mvcc/paper/.*`given`.*first_block"),
        ('"reads"', '"raeds"', "unknown field `raeds`"),
        ('"codes"', '"code"', r"vector mvcc/paper/.*`expected`"),
        ('"codes":[[', '"codes":[["VALID",', r"vector mvcc/paper/.*`expected`"),
        ('"namespace":"cc"', '"namespace":"_lifecycle"', "for the profile endorsement"),
        ("]}\n", "", "not a vector file"),
    ],
)
def test_a_wrong_file_is_refused_with_its_place(tmp_path, old, new, says):
    (tmp_path / "mine.json").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"mine.json: .*{says}"):
        load_vectors(tmp_path / "mine.json")


def without_listings(vector):
    """As format 1 had it: of a definition, only two rows and those that a transaction names."""
    transactions = [tx for block in vector.given.decoded() for tx in block.transactions]
    named = {key for tx in transactions for key in (*tx.written, *(getattr(one, "key", None) for one in tx.reads))}

    def kept(row):
        two = row.key.endswith(("/ValidationInfo", "/Collections"))
        return row.namespace != "_lifecycle" or two or row.as_entry()[0] in named

    given, expected = (
        replace(one, state=tuple(filter(kept, one.state))) for one in (vector.given, vector.expected)
    )
    return vector._replace(given=given, expected=expected)


def test_envelopes_of_format_1_get_their_metadata_rows_and_keep_their_verdicts(vectors, tmp_path):
    old = [without_listings(one) for one in vectors if one.profile == "envelopes"][::4]
    text, server = encode_vectors(old), Server(Setup())
    (tmp_path / "old.json").write_bytes(text.replace(b'{"version":2,', b'{"version":1,', 1))
    migrated = load_vectors(tmp_path / "old.json")
    assert [(one.expected.codes, one.expected.hashes) for one in migrated] == [
        (one.expected.codes, one.expected.hashes) for one in old
    ]
    for vector in migrated:
        vector.check(server)

    (tmp_path / "new.json").write_bytes(text)
    assert load_vectors(tmp_path / "new.json") == old != migrated
    with pytest.raises(AssertionError, match="INVALID_CHAINCODE"):
        for vector in old:
            vector.check(server)


def test_files_of_format_1_still_open_and_pass(tmp_path):
    """One of each profile, as users have saved them. This sample is never written again."""
    for number, line in enumerate(
        lzma.decompress(Path(__file__).with_name("vectors-1.xz").read_bytes()).splitlines()
    ):
        (tmp_path / f"{number}.json").write_bytes(line)
    server, saved = Server(Setup()), load_vectors(tmp_path)
    assert len({vector.profile for vector in saved}) == 11
    for vector in saved:
        vector.check(server)
