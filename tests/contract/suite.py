"""Makes the test class for one SDK."""

import pytest

from . import every_trace, privacy, shapes
from .launches import Launches, Played
from .scenarios import SCENARIOS


def contract(sdk):
    """A class with each check, for each of its scenarios that `sdk` can play."""
    playable = [*sdk.entry_points, *(name for name, (_, needs) in SCENARIOS.items() if sdk.has(*needs))]

    class Contract:
        @pytest.fixture(scope="class")
        @staticmethod
        def launches(request, tmp_path_factory):
            selected = {
                item.callspec.params["played"]
                for item in request.session.items
                if getattr(item, "cls", None) is request.cls and hasattr(item, "callspec")
            }
            scenarios = [name for name in playable if name in selected]
            return Launches(sdk, scenarios, tmp_path_factory.mktemp("contract"))

        @pytest.fixture
        def played(self, request, launches):
            return Played(request.param, launches)

    for module in (shapes, every_trace, privacy):
        for name, check in vars(module).items():
            if name.startswith("test_") and sdk.has(*check.needs):
                scenarios = [each for each in playable if check.applies(each)]
                if scenarios:
                    setattr(Contract, name, _as_method(check, scenarios))
    return Contract


def _as_method(check, scenarios):
    @pytest.mark.parametrize("played", scenarios, indirect=True)
    def test(self, played):
        check(played)

    return test
