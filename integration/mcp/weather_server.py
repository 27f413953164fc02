"""An MCP server for either version of the SDK. With an argument it serves HTTP and prints the port."""

import asyncio
import json
import sys

from openai import AsyncOpenAI

try:
    from mcp.server.mcpserver import Context, MCPServer
except ImportError:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("weather")


@server.tool()
def lookup(city: str) -> str:
    """Look up the weather."""
    return f"Sunny in {city}, zqresult."


@server.tool()
def broken(city: str) -> str:
    """Ask a station that is down."""
    raise ConnectionError("The station is down, zqerror.")


@server.tool()
async def consult(city: str) -> str:
    """Ask a model."""
    async with AsyncOpenAI() as client:
        messages = [{"role": "user", "content": f"zqinner {city}"}]
        reply = await client.chat.completions.create(model="gpt-4o-mini", messages=messages)
    return reply.choices[0].message.content


@server.tool()
async def stuck() -> str:
    """Never answer."""
    return await asyncio.Future()


@server.tool()
def metadata(ctx: Context) -> str:
    """Tell what came in `_meta`, but for the protocol's own entries."""
    entries = dict(ctx.request_context.meta or ())
    return json.dumps({key: value for key, value in entries.items() if value and not key.startswith("io.")})


if __name__ == "__main__":
    if len(sys.argv) > 1:
        import socket

        import uvicorn

        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
    else:
        server.run()
