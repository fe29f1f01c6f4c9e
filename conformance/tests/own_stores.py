"""Wrong state stores, each a slip in the store that docs/reference/stores.md shows."""

import re
import unicodedata
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "reference" / "stores.md").read_text()
SOURCE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
SLIPS = {
    "keeps_tombstones": ("if entry.value:", "if True:"),
    "never_deletes": ("DELETE FROM state WHERE", "SELECT 1 FROM state WHERE"),
    "never_overwrites": ("INSERT OR REPLACE", "INSERT OR IGNORE"),
    "drops_policies": ("entry.value, entry.policy", "entry.value, b''"),
    "keeps_the_last_use": ("INSERT OR IGNORE", "INSERT OR REPLACE"),
    "folds_ids": ("id TEXT", "id TEXT COLLATE NOCASE"),
    "trims_ids": ("id TEXT", "id TEXT COLLATE RTRIM"),
    "skips_the_empty_id": ("in ids.items():", "in filter(lambda row: row[0], ids.items()):"),
    "skips_empty_blocks": (
        "        with self.lock, self.db:",
        "        if not updates: return\n        with self.lock, self.db:",
    ),
    "folds_contracts": ("namespace TEXT", "namespace TEXT COLLATE NOCASE"),
    "cuts_names_short": ("[*key", "[key[0][:63], key[1][:63], key[2]"),
    "normalises_keys": ("[*key", "[*key[:2], normalised(key[2])"),
    "never_expires": (".seen_from(self.height)", ""),
    "expires_early": (".seen_from(self.height)", ".seen_from(self.height + 1)"),
    "expires_late": (".seen_from(self.height)", ".seen_from(self.height - 1)"),
    "has_32_bit_versions": ("Position(*version)", "Position(version[0] % 2**32, version[1])"),
    "gives_plain_tuples": ("Position(*version)", "tuple(version)"),
    "trims_values": ("entry.value, entry.policy", "entry.value.strip(), entry.policy"),
    "includes_the_end": ("} < (", "} <= ("),
    "excludes_the_start": ("} >= (", "} > ("),
    "sorts_by_length": ("ORDER BY 1, 2, 3", "ORDER BY length(name), name"),
    "reads_one_page": ("ORDER BY 1, 2, 3", "ORDER BY 1, 2, 3 LIMIT 1000"),
    "forgets_its_height": ('self.ask("PRAGMA user_version")[0][0]', "0"),
    "shares_a_file": ('folder / "state.db"', '"file:shared?mode=memory&cache=shared", uri=True'),
    "has_one_thread": ("check_same_thread=False", "check_same_thread=True"),
    "empties_its_argument": ("            self.height += 1", "            self.height += 1; ids.clear()"),
    "commits_row_by_row": ('self.db.execute("BEGIN")', "self.db.isolation_level = None"),
}


def normalised(name):
    return unicodedata.normalize("NFC", name.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def __getattr__(name):
    if name != "Right" and name not in SLIPS:
        raise AttributeError(name)
    right, wrong = SLIPS.get(name, ("", ""))
    assert right in SOURCE
    exec(SOURCE.replace(right, wrong), names := {"normalised": normalised})
    return names["SqliteStore"]


def in_memory(folder):
    from eovkit.api import MemoryStore

    return MemoryStore()
