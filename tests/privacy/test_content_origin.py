"""What an adapter declares about its content decides who may see it."""

import re

import pytest

import turntrace
from turntrace.adapter import AS_LABELLED, ContentOrigin, Patch, end, start
from turntrace.records import Run, Step, Tool

SDK = "def work(function): return function()"
MESSAGES = [{"role": "system", "content": "Retrieved"}, {"role": "user", "content": "From a tool"}]
TEXTS = {"The question", "Retrieved", "From a tool", "Action: look"}
ALL_BUT_TOOLS = {"privacy": "full-debug", "capture_tool_io": False}
ALL_BUT_THINKING = {"privacy": "full-debug", "capture_thinking": False}
MIXTURES = [
    ({"mixed_roles": True}, "From a tool"),
    ({"mixed_system": True}, "Retrieved"),
    ({"written_calls": re.compile("Action:")}, "Action: look"),
]


@pytest.fixture
def shown(patched, ask, model):
    """Runs an SDK's patched function around one model call, and gives the texts that were exported."""

    def run(settings, kind=Run, fields=(), **adapter):
        patch = Patch("acme:work", lambda call: kind(name="a", input="The question", **dict(fields)))
        acme = patched(SDK, patch, **adapter)
        model.script = ["Action: look"]
        with turntrace.capture(**settings) as captured:
            acme.work(lambda: ask(messages=MESSAGES))
        assert len(captured.spans) >= 2
        return {text for text in TEXTS if text in str([span.attributes for span in captured.spans])}

    return run


@pytest.mark.parametrize("kind", [Run, Step, Tool])
@pytest.mark.parametrize("settings", [{"privacy": "conversations"}, ALL_BUT_TOOLS, ALL_BUT_THINKING])
def test_an_adapter_that_declares_nothing_shows_no_content_short_of_full_debug(shown, settings, kind):
    assert shown(settings, kind) == set()


def test_an_adapter_that_declares_nothing_shows_everything_under_full_debug(shown):
    assert shown({"privacy": "full-debug"}) == TEXTS


def test_content_that_is_as_labelled_goes_by_its_role(shown):
    assert shown(ALL_BUT_TOOLS, origin=AS_LABELLED) == TEXTS


@pytest.mark.parametrize(("mixture", "hidden"), MIXTURES)
def test_an_adapter_declares_what_is_mixed_for_all_its_runs(shown, mixture, hidden):
    origin = ContentOrigin(**{"mixed_roles": False, "mixed_system": False} | mixture)
    assert shown(ALL_BUT_TOOLS, origin=origin) == TEXTS - {hidden}


@pytest.mark.parametrize(("mixture", "hidden"), MIXTURES)
def test_a_run_narrows_the_declaration(shown, mixture, hidden):
    assert shown(ALL_BUT_TOOLS, fields=mixture, origin=AS_LABELLED) == TEXTS - {hidden}


def test_a_run_cannot_widen_the_declaration(shown):
    origin = ContentOrigin(mixed_roles=True, mixed_system=True, written_calls=re.compile("Action:"))
    fields = {"origin": AS_LABELLED, "mixed_roles": False, "written_calls": re.compile("<execute>")}
    assert shown(ALL_BUT_TOOLS, fields=fields, origin=origin) == {"The question"}


@pytest.mark.parametrize("fields", [{}, {"origin": AS_LABELLED}])
def test_a_run_that_no_patch_opens_has_to_name_its_origin(fields):
    with turntrace.capture(privacy="conversations") as captured:
        end(start(Run(name="a", input="The question", **fields)))
    assert ("The question" in str(captured.spans[0].attributes)) == bool(fields)
