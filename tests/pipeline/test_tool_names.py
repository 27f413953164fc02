"""What a model writes in the place of a tool's name or call id is content."""

import random
import string
import uuid

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

import turntrace
from tests.pipeline.test_loops import TOOLS, Conversation
from tests.support import Reply, ToolCall
from tests.support.records import inside, values
from turntrace.records import Run, Tool

INVENTED = ['look(patient="zqsecret")', "zqsecret"]


def tools_of(captured, key="gen_ai.tool.name"):
    return values([span for span in captured.spans if span.name.startswith("execute_tool")], key)


@pytest.mark.parametrize("name", INVENTED)
@pytest.mark.parametrize("privacy", ["metadata-only", "prompts-only", "full-debug"])
def test_a_loops_invented_tool_shows_only_with_tool_arguments(model, ask, name, privacy):
    calls = [ToolCall(name, {}, id="functions.zqsecret:0"), ToolCall("look", {}, id="functions.look:1")]
    model.script = [Reply(tool_calls=calls), "Done."]
    with turntrace.capture(privacy=privacy) as captured:
        talk = Conversation(ask, "Look")
        talk.step()
        talk.step()
    shown = privacy == "full-debug"
    assert tools_of(captured) == [name if shown else "unknown_tool", "look"]
    assert tools_of(captured, "gen_ai.tool.call.id")[1] == "functions.look:1"
    assert ("zqsecret" in repr(captured.spans)) == shown


def test_a_tool_that_the_request_did_not_list_is_hidden_even_if_the_sdk_answers_it(captured, model, ask):
    model.script = [Reply(tool_calls=[ToolCall("zqsecret", {}, id="a"), ToolCall("look", {}, id="b")])]
    with inside(Run(name="sdk")):
        ask(tools=TOOLS)
        with inside(Tool(name="zqsecret", call_id="a")), inside(Tool(name="look", call_id="b")) as look:
            look.fail("tool_error", "Unknown tool")
    assert sorted(tools_of(captured)) == ["look", "unknown_tool"]


@pytest.mark.parametrize(
    ("name", "error", "shown"),
    [
        ("read", None, True),
        ("read", "File not found", True),
        ("read", "Error executing tool read: not found", True),
        ("read('zqsecret')", None, False),
        ("zqsecret", "Tool zqsecret not found", False),
        ("zqsecret", "Unknown tool: zqsecret", False),
        ("zqsecret", "Error: No such tool available: zqsecret", False),
    ],
)
def test_with_no_list_of_tools_the_name_and_the_answer_decide(captured, name, error, shown):
    with inside(Tool(name=name)) as tool:
        if error:
            tool.fail("tool_error", error)
    assert tools_of(captured) == [name if shown else "unknown_tool"]
    assert "zqsecret" not in repr(captured.spans)


def test_random_call_ids_show_and_written_ones_do_not(captured):
    chance = random.Random(1)
    kept = [
        prefix + body
        for prefix in ("call_", "toolu_01", "tooluse_", "chatcmpl-tool-", "adk-", "pyd_ai_", "")
        for _ in range(20)
        for body in (
            "".join(chance.choices(string.ascii_letters + string.digits, k=24)),
            str(uuid.UUID(int=chance.getrandbits(128))),
        )
    ]
    kept += ["call_look_1", "call_step_2", "call_00_xjY8Z2BvSlzg", "KikbB849t", "call_abc123", "7"]
    written = ["for_alice_1", "call_for alice", "ZQSECRET", "ada@example.com", '{"n": 1}', "call 1"]
    written += ["call_alice_is_ill", "toolu_ZQSECRET_1", "call_aliceHasMeasles", "call_card_4111111111111111"]
    written += ["call_alice_1", "toolu_alice_is_ill_2", "call_alice1", "Bob42", "call_42alice", "call_HIV_1"]
    written += ["call_aliceIsIll7", "call_iAmAlice", "call_look_alice_1", "call_xjY8Z2BvSlzg_alice", "AliceB"]
    for call_id in kept + written:
        with inside(Tool(name="look", call_id=call_id)):
            pass
    assert tools_of(captured, "gen_ai.tool.call.id") == kept + [None] * len(written)


def test_the_apps_own_processors_never_see_an_invented_name():
    seen = []

    class Watcher(SpanProcessor):
        def on_start(self, span, parent_context=None):
            seen.append(span.name)

        def on_end(self, span):
            seen.append(span.name)

    provider = TracerProvider()
    provider.add_span_processor(Watcher())
    turntrace.instrument(tracer_provider=provider)
    with inside(Tool(name=INVENTED[0])):
        pass
    assert seen == ["execute_tool", "execute_tool unknown_tool"]
