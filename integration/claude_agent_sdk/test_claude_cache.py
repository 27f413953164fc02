"""Cache misses of the real CLI, which shows its usage and never its requests."""

import json
import re

from tests.support import Reply, ToolCall, Usage

APP = """
import asyncio, os, tempfile
import claude_agent_sdk as sdk

async def main():
    helper = sdk.AgentDefinition("Helps.", "You are the helper.", [])
    options = sdk.ClaudeAgentOptions(
        model="claude-sonnet-4-5", tools=["Agent"], allowed_tools=["Agent"], agents={"helper": helper},
        setting_sources=[],
    )
    async with sdk.ClaudeSDKClient(options) as client:
        for prompt in ("do:first", "do:delegate", "do:lose", "do:switch", "/compact", "do:resume"):
            if prompt == "do:switch":
                await client.set_model("claude-opus-4-5")
            await client.query(prompt)
            async for _ in client.receive_response():
                pass

with tempfile.TemporaryDirectory() as os.environ["CLAUDE_CODE_TMPDIR"]:
    asyncio.run(asyncio.wait_for(main(), 240))
"""
# Tokens read and written, by the newest `do:` word in the request.
CACHED = {
    "first": (0, 20_000),
    "help": (0, 9_000),
    "delegate": (20_000, 0),
    "lose": (0, 21_000),
    "switch": (0, 22_000),
    "resume": (0, 8_000),
}


def script(request):
    messages = request.json["messages"]
    newest = json.dumps([message for message in messages if message["role"] == "user"][-1])
    name = (re.findall(r"do:(\w+)", newest) or ["delegate"])[-1]
    reply = Reply("<summary>So far.</summary>" if "<summary>" in newest else "Done.")
    if "do:delegate" in newest:
        task = {"description": "Help", "prompt": "do:help", "subagent_type": "helper"}
        reply = Reply(tool_calls=[ToolCall("Agent", task | {"run_in_background": False})])
    read, written = CACHED[name]
    reply.usage = Usage(input=10, output=5, cache_read=read, cache_write=written)
    return reply


def test_each_miss_has_its_cause_and_a_subagent_causes_none(launch, model, otlp):
    model.script = script
    launch(APP, model, otlp)
    calls = sorted(otlp.named("chat"), key=lambda span: span.start_ns)
    assert 9_000 in [call.get("gen_ai.usage.cache_creation.input_tokens") for call in calls]
    misses = [call for call in calls if "turntrace.cache.miss" in call]
    assert [(call["turntrace.cache.miss"], call["turntrace.cache.missed_tokens"]) for call in misses] == [
        ("unexplained", 20_000),
        ("model_changed", 21_000),
        ("compacted", 8_000),
    ]
    assert all(call["turntrace.cache.miss_cost"] > 0 for call in misses)
