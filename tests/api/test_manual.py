"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from tests.support import Reply, ToolCall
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


def test_the_example_adapter_gives_the_whole_tree(patched, captured, model):
    example = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)[1], example)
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
