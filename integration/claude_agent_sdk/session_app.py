"""Plays each scenario in a session named after it, and prints the CLI's costs."""

import asyncio
import json
import os
import sys
import tempfile

import claude_agent_sdk as sdk

import turntrace

costs = {}
entered, released = asyncio.Event(), asyncio.Event()


@sdk.tool("lookup", "Look up the weather.", {"city": str})
async def lookup(arguments):
    if arguments["city"] == "Slow":
        entered.set()
        await released.wait()
    return {"content": [{"type": "text", "text": "Sunny."}]}


async def refuse(name, arguments, context):
    return sdk.PermissionResultDeny(message="No.")


def options(**more):
    defaults = {
        "model": "claude-sonnet-4-5",
        "system_prompt": "You are the clerk.",
        "tools": ["Agent"],
        "allowed_tools": ["Agent", "mcp__app__lookup"],
        "mcp_servers": {"app": sdk.create_sdk_mcp_server("app", tools=[lookup])},
        "agents": {"helper": sdk.AgentDefinition("Helps.", "You are the helper.", ["mcp__app__lookup"])},
        "setting_sources": [],
    }
    return sdk.ClaudeAgentOptions(**defaults | more)


async def ask(client, name, prompt, meanwhile=None, until=lambda result: True, **context):
    print(name, file=sys.stderr)
    with turntrace.context(session_id=name, **context):
        await client.query(prompt)
        if meanwhile:
            await meanwhile(client)
    async for message in client.receive_messages():
        if isinstance(message, sdk.ResultMessage) and until(message):
            costs[name] = message.total_cost_usd
            return message
    return None


async def steer(client):
    await entered.wait()
    await client.query("zqsteering")
    await client.get_mcp_status()  # Its answer shows that the CLI has read the prompt.
    released.set()


async def interrupt(client):
    async for message in client.receive_messages():
        if getattr(message, "event", {}).get("type") == "content_block_delta":
            return await client.interrupt()
    return None


async def main():
    async with sdk.ClaudeSDKClient(options()) as client:
        await ask(client, "foreground", "do:foreground")
        await ask(client, "compaction", "/compact")
        await ask(client, "background", "do:background", until=lambda result: result.result == "Reported.")
        await ask(client, "muted", "do:answer zqmuted", enabled=False)
        await ask(client, "retry", "do:overload")
        last = await ask(client, "steering", "do:slow", steer)
    async for message in sdk.query(prompt="do:answer", options=options(resume=last.session_id)):
        costs["session_id"] = getattr(message, "session_id", None)
    unsaved = options(extra_args={"no-session-persistence": None}, include_partial_messages=True)
    async with sdk.ClaudeSDKClient(unsaved) as client:
        await ask(client, "no_transcript", "do:foreground")
        await ask(client, "interrupted", "do:hang", interrupt)
    async with sdk.ClaudeSDKClient(options(allowed_tools=[], can_use_tool=refuse)) as client:
        await ask(client, "refused", "do:lookup")
    print(json.dumps(costs))


with tempfile.TemporaryDirectory() as os.environ["CLAUDE_CODE_TMPDIR"]:
    asyncio.run(asyncio.wait_for(main(), 240))
