import pytest

from turntrace.destinations.base import Destination
from turntrace.settings import names
from turntrace.settings.destination_types import TYPES, load


@pytest.mark.parametrize("row", TYPES.values(), ids=TYPES)
def test_a_row_names_code_and_settings_that_exist(row):
    assert issubclass(load(row.open), Destination)
    assert all(callable(load(each)) for each in (row.read, row.check) if each)
    assert {*row.needs, *row.options} <= names.VARIABLES.keys()
    privacy = f"TURNTRACE_{row.name.upper().replace('-', '_')}_PRIVACY"
    assert (privacy in names.ALL_VARIABLES) == row.selectable
