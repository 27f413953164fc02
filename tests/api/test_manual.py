"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from tests.support import Reply, ToolCall, outline
from tests.support.records import outcomes, tree, values

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *sorted(ROOT.glob("docs/*.md"))]
ACME = """
    from types import SimpleNamespace as Thing
    import openai

    class Agent:
        name = "helper"

        def run(self, prompt, thread_id=None):
            asked = openai.OpenAI().responses.create(model="gpt-5", input=prompt).output[0]
            self.call_tool(Thing(name=asked.name, id=asked.call_id, arguments=asked.arguments))
            return Thing(text="Done.")

        def call_tool(self, request):
            return Thing(content="No such city.", is_error=True)
"""


def first_block(page, language):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)
    return next(text for kind, text in blocks if kind == language)


def test_the_example_agent_gives_the_tree_that_is_drawn(launch, model, otlp):
    model.script = [Reply(tool_calls=[ToolCall("weather", {"city": "Oslo"})]), "No."]
    launch(first_block("sdks.md", "python"), model, otlp)
    assert outline(*otlp.roots) == re.sub("[├└]── |│   ", "  ", first_block("sdks.md", "")).splitlines()


def test_the_example_of_grouping_gives_one_trace(captured, model):
    exec(first_block("web.md", "python"), {})
    assert (len(captured.traces), len(captured.spans)) == (1, 6)


def test_the_example_of_capturing_prints_what_it_says(model, capsys):
    exec(example := first_block("trace.md", "python"), {})
    assert example.endswith(f"# {capsys.readouterr().out}")


def test_status_prints_what_the_example_shows(launch):
    export, command, *shown = first_block("settings.md", "console").splitlines()
    env = dict(each.split("=") for each in export.split()[2:]) | {
        "TURNTRACE_DIR": None,
        "TURNTRACE_DEBUG": None,
    }
    assert "\n".join(shown) in launch(command.split()[1:], how="command", env=env).stdout


def test_the_example_adapter_gives_the_whole_tree(patched, captured, model):
    example = {}
    exec(first_block("architecture.md", "python"), example)
    model.script = [Reply(tool_calls=[ToolCall("look")])]
    acme = patched("from acme.agent import Agent", *example["ADAPTER"].patches, modules={"agent": ACME})
    acme.Agent().run("Hi", thread_id="t")
    assert tree(captured.spans) == ["invoke_agent helper", "  chat gpt-5", "    execute_tool look"]
    assert outcomes(captured.spans) == ["ok", "ok", "error"]
    assert values(captured.spans, "session.id") == ["t"] * 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
