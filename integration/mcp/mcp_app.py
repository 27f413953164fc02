"""Plays each scenario against a server, in a session named after it, and prints what the app saw."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import agents
import mcp
import weather_server
from agents.mcp import MCPServerStdio
from mcp.client.streamable_http import streamable_http_client
from openai import AsyncOpenAI
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import turntrace

OSLO = {"city": "Oslo zqarguments"}
OWN_META = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "baggage": "plan=pro", "tenant": {"id": 7}}
TRACED_SERVER = {
    "command": "opentelemetry-instrument",
    "args": [sys.executable, str(Path(__file__).with_name("weather_server.py"))],
    "env": dict(os.environ),
}


def text(result):
    return result.content[0].text


async def bare(session):
    return text(await session.call_tool("lookup", OSLO))


async def failing(session):
    return text(await session.call_tool("broken", OSLO))


async def joined(session):
    with turntrace.context(user_id="ada", name="outing"):
        return text(await session.call_tool("consult", OSLO))


async def narrowed(session):
    with turntrace.context(privacy="metadata-only"):
        await session.call_tool("consult", {"city": "zqnarrowed"})
        await session.call_tool("consult", {"city": "zqnarrowed"}, meta=OWN_META)
    with turntrace.context(enabled=False):
        await session.call_tool("consult", {"city": "zqnarrowed"})


async def sent(session):
    with turntrace.context(user_id="ada", tenant="acme", tags=["secret-plan"]):
        return json.loads(text(await session.call_tool("metadata", meta={"tenant": "t"})))


async def own_meta(session):
    given = json.loads(json.dumps(OWN_META))
    arrived = json.loads(text(await session.call_tool("metadata", meta=given)))
    return arrived == given == OWN_META


async def own_request(session):
    request = mcp.types.CallToolRequest(params=mcp.types.CallToolRequestParams(name="lookup", arguments=OSLO))
    wrapped = mcp.types.ClientRequest(request) if isinstance(mcp.types.ClientRequest, type) else request
    await session.send_request(wrapped, mcp.types.CallToolResult)
    return request.params.meta


async def timed_out(session):
    with suppress(TimeoutError):
        await asyncio.wait_for(session.call_tool("stuck"), 0.1)


async def loop(session):
    tools = [{"type": "function", "function": {"name": name}} for name in ("consult", "local")]
    messages = [{"role": "user", "content": "zqprompt"}]
    async with AsyncOpenAI() as client:
        while True:
            reply = await client.chat.completions.create(model="gpt-5-mini", messages=messages, tools=tools)
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                name = call.function.name
                result = "Done." if name == "local" else text(await session.call_tool(name, OSLO))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


async def wrapped(session):
    @agents.function_tool
    async def batch_lookup() -> str:
        await asyncio.gather(session.call_tool("lookup", OSLO), session.call_tool("lookup", OSLO))
        return text(await session.call_tool("broken", OSLO))

    agent = agents.Agent("planner", model="gpt-5-mini", tools=[batch_lookup])
    return (await agents.Runner.run(agent, "zqprompt")).final_output


async def app_provider(session):
    trace.set_tracer_provider(TracerProvider())
    await session.call_tool("consult", OSLO)
    return json.loads(text(await session.call_tool("metadata")))


@asynccontextmanager
async def connected(how):
    if how == "memory" and hasattr(mcp, "Client"):
        async with mcp.Client(weather_server.server) as client:
            yield client
    elif how == "memory":
        from mcp.shared.memory import create_connected_server_and_client_session

        async with create_connected_server_and_client_session(weather_server.server) as session:
            yield session
    else:
        stdio = mcp.StdioServerParameters(**TRACED_SERVER)
        transport = mcp.stdio_client(stdio) if how == "stdio" else streamable_http_client(how)
        async with transport as streams, mcp.ClientSession(*streams[:2]) as session:
            await session.initialize()
            yield session


async def agent_on(server):
    agent = agents.Agent("clerk", model="gpt-5-mini", mcp_servers=[server])
    return (await agents.Runner.run(agent, "zqprompt")).final_output


async def main(url):
    seen = {}

    async def play(name, scenario, session):
        with turntrace.context(session_id=name):
            seen[name] = await asyncio.wait_for(asyncio.create_task(scenario(session)), 90)

    for name, how in (("memory", "memory"), ("stdio", "stdio"), ("http", url)):
        async with connected(how) as session:
            for scenario in (bare, failing, joined, narrowed, sent, own_meta, loop, wrapped, timed_out):
                await play(f"{name} {scenario.__name__}", scenario, session)
            if name == "http":
                await play("own_request", own_request, session)
                async with MCPServerStdio(TRACED_SERVER, client_session_timeout_seconds=120) as server:
                    await play("agent", agent_on, server)
                await play("app_provider", app_provider, session)
    print(json.dumps(seen))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
