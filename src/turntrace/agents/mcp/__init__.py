"""MCP, versions 1 and 2: one tool span for each call, which a traced server's work goes under."""

from turntrace.adapter import AS_LABELLED, Adapter, Patch, Wrap
from turntrace.agents.mcp import client, meta, server
from turntrace.agents.mcp.results import note_exception, note_result

_SESSION = "mcp.client.session:ClientSession"
_CALL_TOOL = (f"{_SESSION}.call_tool", "mcp.client.client:Client.call_tool")
_STDIO = tuple(f"{home}:stdio_client" for home in ("mcp.client.client", "mcp", "mcp.client.stdio"))

ADAPTER = Adapter(
    requires=["mcp>=1.27.1"],
    origin=AS_LABELLED,
    patches=[
        # Some frameworks build the request themselves, so this is the one point that all calls pass.
        Wrap(f"{_SESSION}.send_request", client.send_request),
        # These also validate the result, and repeat the request while the server asks for input.
        Patch(_CALL_TOOL, client.start_call, note_result, raised=note_exception),
        # Patched wherever the package has imported it by name.
        Patch(_STDIO, meta.start_server_process, each=meta.note_own_server, leaves_body=True, optional=True),
        Patch(
            (
                "mcp.server.runner:ServerRunner._on_request",
                "mcp.server.lowlevel.server:Server._handle_request",
            ),
            server.start_request,
            server.finish_request,
        ),
        # Version 1's handler returns nothing.
        Patch("mcp.shared.session:RequestResponder.respond", server.note_response, optional=True),
    ],
)
