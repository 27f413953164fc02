"""Makes the test class for one SDK."""

import pytest

from tests.support.snapshots import PINNED

from . import every_trace, privacy, shapes, snapshot
from .launches import Launches, Played
from .scenarios import SCENARIOS, WITHOUT_TOOLS


def contract(sdk):
    """A class with each check, for each of its scenarios that `sdk` can play."""
    playable = [*sdk.entry_points, *(name for name, (_, needs) in SCENARIOS.items() if sdk.has(*needs))]
    if not sdk.has("tools"):
        playable = [name for name in playable if name in WITHOUT_TOOLS]

    class Contract:
        @pytest.fixture(scope="class")
        @staticmethod
        def launches(request, tmp_path_factory):
            tests = [item for item in request.session.items if getattr(item, "cls", None) is request.cls]
            selected = {item.callspec.params["played"] for item in tests if hasattr(item, "callspec")}
            if any(item.name == "test_snapshot" for item in tests):
                selected |= {*snapshot.scenarios_among(playable)}
            scenarios = [name for name in playable if name in selected]
            return Launches(sdk, scenarios, tmp_path_factory.mktemp("contract"))

        @pytest.fixture
        def played(self, request, launches):
            return Played(request.param, launches)

        if PINNED:

            def test_snapshot(self, launches):
                snapshot.check(launches, snapshot.scenarios_among(playable))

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
