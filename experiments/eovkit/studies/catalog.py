"""Every study, by name."""

from collections.abc import Sequence

from eovkit.ledger.errors import InputError
from eovkit.studies import benchmarking, deferral, fidelity, hybrids, proposals, smartfabric, tuning
from eovkit.studies.study import Study

_MODULES = (smartfabric, deferral, benchmarking, tuning, proposals, hybrids, fidelity)

STUDIES = {one.name: one for module in _MODULES for one in vars(module).values() if isinstance(one, Study)}


def studies_named(names: Sequence[str]) -> list[Study]:
    """A paper's name stands for all its studies, and no name for every study."""
    wanted, papers = {name.lower() for name in names}, dict.fromkeys(study.paper for study in STUDIES.values())
    for name in sorted(wanted - {*STUDIES, *papers}):
        raise InputError(
            f"there is no study {name}. The papers are {', '.join(papers)}, the studies {', '.join(STUDIES)}"
        )
    return [study for study in STUDIES.values() if not wanted or {study.name, study.paper} & wanted]
