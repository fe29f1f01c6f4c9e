import pytest

from eovkit.hybrids.engines import ENGINES, MissingEngine, find


@pytest.fixture(scope="session")
def engines():
    try:
        return {name: find(name) for name in ENGINES}
    except MissingEngine as error:
        pytest.skip(str(error))
