"""The profiles, in the order that they run. Each is imported when it is first wanted."""

from importlib import import_module
from typing import Any

from eovkit.ledger.errors import InputError
from eovkit.suite.profile import Profile

MODULES = {
    "mvcc": "chains",
    "ranges": "chains",
    "policies": "policies",
    "endorsement": "chains",
    "envelopes": "envelopes",
    "scheduling": "scheduling",
    "full-scheduling": "scheduling",
    "cutting": "cutting",
    "raft": "raft",
    "sparse-blocks": "sparse_blocks",
    "deferred-commit": "deferral",
}
"""For each profile, the module here that lists it in PROFILES. The reference's side has the same name."""


def profile_named(name: str) -> Profile[Any, Any]:
    if name.lower() not in MODULES:
        raise InputError(f"there is no profile {name!r}. There are {', '.join(MODULES)}")
    listed: list[Profile[Any, Any]] = import_module(f"{__name__}.{MODULES[name.lower()]}").PROFILES
    return next(profile for profile in listed if profile.name == name.lower())
